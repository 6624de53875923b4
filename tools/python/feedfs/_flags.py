"""Specs and keyword flags, in the form that the command and the library take."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Union

from feedfs._errors import SpecError

Spec = Union[str, "os.PathLike[str]", Mapping[str, Any], None]


def _plain(value: Any, keys: tuple[object, object] = (None, None)) -> Any:
    """JSON's types for NumPy's and for paths. A vocabulary lies relative to the working directory."""
    if isinstance(value, Mapping):
        return {key: _plain(item, (keys[1], key)) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if keys == ("lookup", "vocabulary") and isinstance(value, (str, os.PathLike)):
        return os.path.abspath(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def spec_text(spec: Mapping[str, Any]) -> str:
    try:
        return json.dumps(_plain({"version": 1, **spec}), ensure_ascii=False, indent=1)
    except TypeError as error:
        raise SpecError(f"the spec must be made of dicts, lists, strings and numbers: {error}") from None


def settings(spec: Spec, flags: Mapping[str, Any]) -> dict[str, str]:
    """By the library's names, with paths absolute. None and False leave a flag out."""
    named = {
        name.replace("_", "-"): "true" if value is True else str(value)
        for name, value in flags.items()
        if value is not None and value is not False
    }
    if "cache-dir" in named:
        named["cache-dir"] = os.path.abspath(flags["cache_dir"])
    if isinstance(spec, Mapping):
        named["spec-text"] = spec_text(spec)
    elif spec is not None:
        named["spec"] = os.path.abspath(spec)
    return named
