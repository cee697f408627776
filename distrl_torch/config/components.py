"""Serialize environments, heads, risk measures, encoders and policies to plain data, and back.

An object is `{"_target_": "module.Class", **arguments}`, and a function is `{"_import_": "module.name"}`.
An environment's arguments keep their types, under the keys of `_DECODERS`. What cannot be rebuilt is
`{"_opaque_": description}`, or `{"_digest_": description}` if the description identifies its contents.
"""

import dataclasses
import functools
import hashlib
import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch

from .. import envs, games, networks, policies, risk, sketches
from ..envs.wrappers import list_import_paths, normalize_wrappers
from ..errors import UsageError, format_suggestion, require
from .defaults import list_options, read_option
from .schema import validate

COMPONENTS = ("env", "head", "risk", "encoder", "policy")
BUILT_IN_CLASSES: dict[str, type] = {
    f"distrl_torch.{name}": cls
    for package in (envs, games, networks, policies, risk, sketches)
    for name in package.__all__
    if isinstance(cls := getattr(package, name), type) and dataclasses.is_dataclass(cls)
}
_BUILT_IN_NAMES = {cls: name for name, cls in BUILT_IN_CLASSES.items()}
MAX_STORED_ARRAY_SIZE = 10_000
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "_tuple_": tuple,
    "_items_": dict,
    "_path_": Path,
    "_array_": lambda fields: np.array(fields["values"], fields["dtype"]).reshape(fields["shape"]),
}

TrustPredicate = Callable[[str], bool]
"""Whether the code with this import path may be imported."""


class UnavailableComponent(envs.EnvFactory):
    """Replaces a stored environment or policy that was not instantiated. Using it raises `reason`."""

    def __init__(self, serialized: Any, reason: str) -> None:
        self.serialized, self.reason = serialized, reason

    @property
    def name(self) -> str:
        return "custom"

    def __call__(self, *_: Any) -> Any:
        raise UsageError(self.reason)

    read_spec = create_vector_env = __call__  # type: ignore[assignment]


def serialize(value: Any, keep_types: bool = False) -> Any:
    """Without `keep_types`, tuples and arrays become lists, which a component's constructor converts."""
    if keep_types and (encoded := _serialize_argument(value)):
        return encoded
    match value:
        case np.ndarray() | np.generic() | torch.Tensor():
            return value.tolist()
        case None | bool() | int() | float() | str() if type(value).__module__ == "builtins":
            return value
        case UnavailableComponent():
            return value.serialized
        case Mapping():
            return {
                serialize(key) if isinstance(key, int) else str(key): serialize(item, keep_types)
                for key, item in value.items()
            }
        case list() | tuple():
            return [serialize(item, keep_types) for item in value]
        case functools.partial():
            return {"_opaque_": serialize([value.func, list(value.args), value.keywords], keep_types=True)}
        case gymnasium.Env() | gymnasium.vector.VectorEnv():
            kwargs = getattr(value.unwrapped.spec, "kwargs", {})
            return {"_opaque_": [_describe(value), serialize(kwargs, keep_types=True)]}
        case torch.nn.Module():
            return {"_opaque_": " ".join(_describe(value).split())}  # the layers, without their weights
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {
                field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init
            }
            if isinstance(value, envs.EnvFactory) and type(value) in _BUILT_IN_NAMES:
                keep_types = True
                fields = {
                    name: list(item) if isinstance(item, tuple) else item for name, item in fields.items()
                }
            return {"_target_": get_class_path(value), **serialize(fields, keep_types)}
        case _ if inspect.isclass(value) or (inspect.isroutine(value) and not inspect.ismethod(value)):
            return {"_opaque_" if "<" in _get_path(value) else "_import_": _get_path(value)}
    is_described = keep_types and repr(value) != object.__repr__(value)
    return {"_opaque_": _hash_contents(value, _describe(value)) if is_described else _get_path(type(value))}


def get_class_path(component: Any) -> str:
    return _BUILT_IN_NAMES.get(type(component)) or _get_path(type(component))


def instantiate(config: Any, key: str, is_trusted: TrustPredicate = lambda _: True) -> Any:
    """Build what `config` describes. This package's own classes need no trust."""
    if isinstance(config, list):
        return [instantiate(item, key, is_trusted) for item in config]
    if not isinstance(config, Mapping):
        return config
    if "_opaque_" in config or "_digest_" in config:
        raise UsageError(f"The stored {key} is not serializable: pass it to drl.load or drl.train again.")
    if "_import_" in config:
        return _import_object(config["_import_"], key, is_trusted)
    if config.get("_target_") in BUILT_IN_CLASSES and "wrappers" in config:
        config = {**config, "wrappers": _read_wrappers(config["wrappers"], key, is_trusted)}
    arguments = {name: instantiate(item, f"{key}.{name}", is_trusted) for name, item in config.items()}
    for marker in arguments.keys() & _DECODERS.keys():
        try:
            return _DECODERS[marker](arguments[marker])
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{key}.{marker} is invalid ({error!r}).") from None
    if (target := arguments.pop("_target_", None)) is None:
        return arguments
    cls = BUILT_IN_CLASSES.get(target) or _import_object(target, key, is_trusted)
    _require_known_arguments(cls, arguments, key)
    if target not in BUILT_IN_CLASSES:
        return cls(**arguments)
    component = validate(cls, arguments, key)
    if isinstance(component, envs.Gym) and isinstance(component.id, str) and ":" in component.id:
        _require_trust(component.id, key, is_trusted)
    for path in list_import_paths(getattr(component, "wrappers", ())):
        _require_trust(path, f"{key}.wrappers", is_trusted)
    return component


def add_default_arguments(config: Any) -> Any:
    """A serialized built-in component, with the default of any argument that it lacks."""
    if not (cls := isinstance(config, dict) and BUILT_IN_CLASSES.get(config.get("_target_", ""))):
        return config
    fields = [field for field in dataclasses.fields(cls) if field.default is not dataclasses.MISSING]
    return {field.name: serialize(field.default) for field in fields} | config


def _serialize_argument(value: Any) -> dict[str, Any] | None:
    """None for a value that needs no marker."""
    if type(value) is tuple:
        return {"_tuple_": serialize(list(value), keep_types=True)}
    if isinstance(value, Path):
        return {"_path_": str(value)}
    if isinstance(value, Mapping) and not all(isinstance(key, str | int) for key in value):
        return {"_items_": serialize([list(item) for item in value.items()], keep_types=True)}
    is_small = isinstance(value, np.ndarray) and value.size <= MAX_STORED_ARRAY_SIZE
    if is_small and value.dtype.kind in "biufU" and (value == value).all():  # a stored NaN equals nothing
        return {"_array_": {"values": value.tolist(), "dtype": value.dtype.str, "shape": list(value.shape)}}
    if isinstance(value, torch.Tensor):
        return {"_digest_": _hash_contents(value, value.numpy(force=True))}
    if hasattr(value, "__array__") and not isinstance(value, np.generic | type):
        labels = [np.asarray(getattr(value, name, ())) for name in ("index", "columns")]
        return {"_digest_": _hash_contents(value, np.asarray(value), *labels)}
    return None


def _hash_contents(value: Any, *contents: Any) -> str:
    """Independent of memory layout and of object identity, unlike a hash of a pickle."""
    digest = hashlib.sha256()
    for array in map(np.asarray, contents):
        digest.update(repr((array.shape, array.dtype.str)).encode())
        digest.update(_describe(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return f"{type(value).__name__} {digest.hexdigest()[:16]}"


def _describe(value: Any) -> str:
    """A `repr` that is the same in every process."""
    text = repr(sorted(map(repr, value)) if isinstance(value, set | frozenset) else value)
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", text)


def _read_wrappers(entries: Any, key: str, is_trusted: TrustPredicate) -> list[Any]:
    """A wrapper's `_target_` is not instantiated, since its first argument is the environment."""
    return [
        instantiate(entry, f"{key}.wrappers", is_trusted)
        if isinstance(entry, Mapping) and entry.keys() & {"_import_", "_opaque_"}
        else normalize_wrappers([entry])[0]
        for entry in (entries if isinstance(entries, list | tuple) else [entries] if entries else [])
    ]


def _get_path(value: Any) -> str:
    name = value.__name__ if inspect.isbuiltin(value) else value.__qualname__
    return f"{value.__module__}.{name}"


def _require_trust(path: str, key: str, is_trusted: TrustPredicate) -> None:
    require(
        is_trusted(path),
        f"The stored {key} names code, {path!r}. If you trust it, pass --trust or trust=True; "
        f"or give the {key.split('.')[0]} again.",
    )


def _import_object(path: str, key: str, is_trusted: TrustPredicate) -> Any:
    _require_trust(path, key, is_trusted)
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"{key}: cannot import '{path}' ({error}).") from None


def _require_known_arguments(cls: Any, arguments: dict[str, Any], key: str) -> None:
    parameters = inspect.signature(cls).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in arguments.keys() - parameters.keys():
        options = [f"{key}={option}" for option in list_options(key) if name in read_option(key, option)]
        suggestion = format_suggestion(f"{key}.{name}", [f"{key}.{parameter}" for parameter in parameters])
        hint = f"It applies to {' or '.join(options)}." if options else suggestion
        raise UsageError(f"{cls.__name__} has no setting '{key}.{name}'. {hint}")
