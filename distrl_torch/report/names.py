"""Name and order the agents of a section."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..config.components import add_default_arguments
from ..config.defaults import Config
from ..risk import Mean
from .records import RunRecord, group_by

MAX_VALUE_LENGTH = 30


def name_agents(records: list[RunRecord]) -> list[str]:
    """Set each record's `agent`. Return the names: given policies, risk-neutral agents, then the others."""
    used_names = Counter[str]()
    for (label, _), group in group_by(records, _get_label_and_policy).items():
        # A label needs only the parts that vary among its own runs.
        peers = group if label else [record for record in records if not record.is_baseline]
        varying = [part for part in (_format_head, _format_risk) if len(set(map(part, peers))) > 1]
        parts = [] if group[0].is_baseline else varying
        for names, subgroup in group_by(group, lambda run: tuple(part(run) for part in parts)).items():  # noqa: B023
            for settings, runs in _split_by_settings(subgroup):
                name = " ".join(filter(None, [label or _format_policy(runs[0]), *names, *settings]))
                name = name or _format_head(runs[0])
                used_names[name] += 1
                for run in runs:
                    run.agent = name if used_names[name] == 1 else f"{name} #{used_names[name]}"
    return list(dict.fromkeys(record.agent for record in sorted(records, key=_get_sort_key)))


def format_component(config: Config) -> str:
    """A class and its arguments other than defaults, as in `CVaR(0.1)`."""
    target = config.get("_target_", "custom")
    defaults = add_default_arguments({"_target_": target})
    arguments = {key: _format_value(value) for key, value in config.items() if value != defaults.get(key)}
    texts = [text if len(arguments) == 1 else f"{key}={text}" for key, text in arguments.items()]
    return target.rpartition(".")[2] + (f"({', '.join(texts)})" if texts else "")


def _split_by_settings(records: list[RunRecord]) -> Iterator[tuple[list[str], list[RunRecord]]]:
    """Partition recursively on the first setting that differs. Yield each part with those settings."""
    for key in dict.fromkeys(key for record in records for key in record.settings):
        groups = group_by(records, lambda record: repr(record.settings.get(key)))  # noqa: B023
        if len(groups) > 1:
            for group in groups.values():
                value = _format_value(group[0].settings.get(key))
                text = value.rpartition(".")[2] if key.endswith("._target_") else f"{key}={value}"
                yield from (([text, *texts], runs) for texts, runs in _split_by_settings(group))
            return
    yield [], records


def _get_label_and_policy(record: RunRecord) -> tuple[str, str]:
    return record.config["label"] or "", _format_policy(record)


def _format_policy(record: RunRecord) -> str:
    policy = record.config["policy"] or {}
    return str(policy.get("_import_", policy.get("_target_", "policy" if policy else ""))).rpartition(".")[2]


def _format_head(record: RunRecord) -> str:
    return record.config["head"].get("_target_", "custom").rpartition(".")[2]


def _format_risk(record: RunRecord) -> str:
    return format_component(record.config["risk"])


def _format_value(value: Any) -> str:
    text = str(value.get("_import_", value) if isinstance(value, dict) else value)
    return text if len(text) <= MAX_VALUE_LENGTH else "…" + text[-MAX_VALUE_LENGTH:]


def _get_sort_key(record: RunRecord) -> tuple[Any, ...]:
    """Numbers within a name are ordered by value."""
    tokens = re.split(r"(\d+(?:\.\d+)?(?:e-?\d+)?)", record.agent)
    name_key = [float(token) if index % 2 else token for index, token in enumerate(tokens)]
    return not record.is_baseline, record.objective != Mean(), name_key
