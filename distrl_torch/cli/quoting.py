"""Quote the command-line values that Hydra's grammar would reject or convert."""

import re

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

TEXT_KEYS = ("run_dir", "dataset", "dataset.path", "root", "label", "logger.project", "logger.entity")
SWEEP_CHOICE = re.compile(r"""(?:^'[^']*'|(?<=,)'[^']*'|"[^"]*"|\([^)]*\)|\[[^]]*]|\{[^}]*}|\\,|[^,])+""")
"""The text up to a comma that is outside quotes and brackets."""


def quote_value(key: str, value: str, is_sweep: bool) -> str:
    """Paths and labels stay as typed. In a sweep, commas still separate the choices."""
    choices = SWEEP_CHOICE.findall(value) if is_sweep else [value]
    quoted = [_quote_choice(choice, key in TEXT_KEYS, is_sweep) for choice in choices]
    return value if quoted == choices else ",".join(quoted)


def _quote_choice(text: str, is_text: bool, is_sweep: bool) -> str:
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
    except HydraException:
        needs_quotes = is_text or not re.search(r"""[][{}()'",]""", text)  # otherwise, a real syntax error
    else:
        is_converted = (
            not is_sweep if override.is_sweep_override() else not isinstance(override.value(), str | None)
        )
        needs_quotes = is_text and is_converted
    return QuotedString(text, Quote.single).with_quotes() if needs_quotes else text
