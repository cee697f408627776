"""The entries of `env.wrappers`: a name, `{name: arguments}`, or a callable that takes an environment."""

import contextlib
import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from ..errors import UsageError, format_suggestion, require

EnvConstructor = Callable[..., gymnasium.Env[Any, Any]]


def normalize_wrappers(entries: Any) -> tuple[Any, ...]:
    """One form for each wrapper, however it was written, so that equal configs compare equal."""
    entries = entries if isinstance(entries, list | tuple) else [] if entries is None else [entries]
    return tuple(map(_normalize_entry, entries))


def list_import_paths(entries: tuple[Any, ...]) -> list[str]:
    """The names that are not those of Gymnasium's own wrappers."""
    names = [name for entry in entries if not callable(entry) for name in entry]
    return [name for name in names if not name.isidentifier()]


def wrap_constructor(make_env: EnvConstructor, entries: tuple[Any, ...]) -> EnvConstructor:
    wrappers = [entry if callable(entry) else _load_wrapper(entry) for entry in entries]
    return functools.partial(_make_wrapped_env, make_env, wrappers) if wrappers else make_env


def _normalize_entry(entry: Any) -> Any:
    name, arguments = entry, {}
    if isinstance(entry, functools.partial) and not entry.args:
        name, arguments = entry.func, entry.keywords
    elif isinstance(entry, Mapping) and "_target_" in entry:  # Hydra's form
        name = entry["_target_"]
        arguments = {key: value for key, value in entry.items() if key not in ("_target_", "_partial_")}
    elif isinstance(entry, Mapping) and len(entry) == 1:
        [(name, arguments)] = entry.items()
    if inspect.isclass(name) and _get_gymnasium_wrapper(name.__name__) is name:
        name = name.__name__
    if callable(name) and callable(entry):
        return entry
    require(
        isinstance(name, str) and isinstance(arguments or {}, Mapping),
        f"env.wrappers has the entry {entry!r}. Give a name, such as NormalizeObservation or module.Class, "
        "or one name with its arguments, such as {TimeLimit: {max_episode_steps: 200}}.",
    )
    short_name = name.removeprefix("gymnasium.wrappers.")
    return {short_name if short_name.isidentifier() else name: dict(arguments or {})}


def _get_gymnasium_wrapper(name: str) -> Any:
    with contextlib.suppress(gymnasium.error.Error):
        return getattr(gymnasium.wrappers, name) if name in gymnasium.wrappers.__all__ else None
    return None


def _load_wrapper(entry: dict[str, Any]) -> EnvConstructor:
    [(name, arguments)] = entry.items()
    try:
        wrapper = _get_gymnasium_wrapper(name) if name.isidentifier() else pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"env.wrappers: cannot import '{name}' ({error}).") from None
    if not callable(wrapper):
        raise UsageError(
            f"env.wrappers: '{name}' is not one of Gymnasium's wrappers; give your own as module.Class. "
            + format_suggestion(name, gymnasium.wrappers.__all__)
        )
    return functools.partial(wrapper, **arguments)


def _make_wrapped_env(make_env: EnvConstructor, wrappers: list[Any], **kwargs: Any) -> Any:
    return functools.reduce(lambda env, wrap: wrap(env), wrappers, make_env(**kwargs))


class BorrowedEnv(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """The user closes it."""
