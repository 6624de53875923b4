"""Specs and keyword flags, in the form that the command and the library take."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, Union

from feedfs._errors import SpecError

Spec = Union[str, "os.PathLike[str]", Mapping[str, Any], None]
Keys = tuple[Union[str, int], ...]
MAX_DEPTH = 32
# Also what a Path makes of an address, so that the library can say what is wrong with it.
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://|(s3|gs|https):/")


def is_address(place: object) -> bool:
    return _ADDRESS.match(str(place)) is not None


def absolute(place: str | os.PathLike[str], resolve: Callable[[str], str] = os.path.abspath) -> str:
    """An address stays as it is. One in a path object is taken by `str`, since `fspath` may download it."""
    return str(place) if is_address(place) else resolve(os.fsdecode(place))


def shown(place: str) -> str:
    """Without the query of an https:// address, which may be a secret."""
    return re.split("[?#]", place)[0] if place.startswith("https://") else place


def _refusal(keys: Keys, cause: str) -> SpecError:
    """For a value that the library never sees. Names its place in the same way: tensors.image.steps[1]."""
    parts = (
        f".{key}"
        if isinstance(key, str) and key and set(key).isdisjoint('.[]": ')
        else f"[{json.dumps(key, ensure_ascii=False)}]"
        for key in keys
    )
    return SpecError(f"spec: {''.join(parts).removeprefix('.')}{': ' if keys else ''}{cause}")


def _plain_map(items: Mapping[Any, Any], keys: Keys) -> dict[str, Any]:
    plain = {}
    for given, item in items.items():
        key = _plain(given, keys)
        if isinstance(key, (list, dict)):
            raise _refusal(keys, f"a key must be text, not {given!r}")
        name = key if isinstance(key, str) else json.dumps(key)
        if name in plain:
            raise _refusal(keys, f"two keys read {name!r}; remove one of them")
        plain[name] = _plain(item, (*keys, name))
    return plain


def _names_file(keys: Keys) -> bool:
    step = keys[:-1] if keys[-2:] in (("lookup", "vocabulary"), ("tokenize", "model")) else keys
    return step[-1:] in (("lookup",), ("tokenize",)) and "steps" in step[-3:-1]


def _plain(value: Any, keys: Keys) -> Any:
    """JSON's types for NumPy's and for paths."""
    if len(keys) > MAX_DEPTH:
        raise _refusal(keys, f"the spec nests more than {MAX_DEPTH} levels deep")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, os.PathLike):
        value = str(value) if is_address(value) else os.fspath(value)
    if isinstance(value, Mapping):
        plain = _plain_map(value, keys)
        for name, item in plain.items():  # a mount would look beside its own copy of the spec
            if item and isinstance(item, str) and _names_file((*keys, name)):
                plain[name] = absolute(item)
        return plain
    if isinstance(value, (list, tuple)):
        return [_plain(item, (*keys, index)) for index, item in enumerate(value)]
    if isinstance(value, str) and any("\ud800" <= letter <= "\udfff" for letter in value):
        raise _refusal(keys, f"{value!r} is not UTF-8")
    if value is None or isinstance(value, (str, int, float)):
        return value
    raise _refusal(keys, f"a spec is made of dicts, lists, strings and numbers, not {type(value).__name__}")


def spec_text(spec: Mapping[str, Any]) -> str:
    """One key or item a line, and a mark that has the library's messages give paths in place of lines."""
    return json.dumps(_plain({"version": 1, **spec, "x-from-dict": True}, ()), ensure_ascii=False, indent=1)


def settings(spec: Spec, flags: Mapping[str, Any]) -> dict[str, str]:
    """By the library's names, with paths absolute. None and False leave a flag out."""
    named = {
        name.replace("_", "-"): "true" if value is True else str(value)
        for name, value in flags.items()
        if value is not None and value is not False
    }
    if "cache-dir" in named:
        named["cache-dir"] = absolute(flags["cache_dir"])
    if "index" in named:
        named["index"] = absolute(flags["index"])
    if isinstance(spec, Mapping):
        named["spec-text"] = spec_text(spec)
    elif spec is not None:
        named["spec"] = absolute(spec)
    return named
