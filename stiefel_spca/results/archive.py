"""Objects as an .npz file without pickle: their arrays by name, and all else as JSON.

The member "contents" holds the format's version and a tree. In the tree, None, truth values,
numbers, text and lists stand for themselves, and anything else is {"kind": ..., "value": ...}.
"""

import datetime
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from stiefel_spca.algebra import Array, Field, field_named
from stiefel_spca.files import staging

FORMAT, VERSION = "stiefel-spca result", 1


def write_archive(value: Any, path: Path) -> None:
    """Write the file whole, or leave what was there."""
    arrays: dict[str, Any] = {}
    contents = {"format": FORMAT, "version": VERSION, "tree": _encoded(value, "", arrays)}
    arrays["contents"] = np.bytes_(json.dumps(contents).encode())
    path = path.resolve()
    with staging(path.parent) as drafts, (drafts / path.name).open("wb") as file:
        np.savez(file, **arrays)


def read_archive(path: Path, classes: Mapping[str, type]) -> Any:
    """The object in a file, built of these classes alone."""
    size = path.stat().st_size
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > size:
                raise ValueError("it is compressed")
        with np.load(path, allow_pickle=False) as arrays:
            contents = json.loads(arrays["contents"].item())
            if contents["format"] != FORMAT:
                raise ValueError(f"its format is {contents['format']!r}")
            if contents["version"] <= VERSION:
                return _decoded(contents["tree"], arrays, classes)
    except PermissionError:
        raise
    except Exception as error:  # a damaged file can fail in any step
        raise ValueError(
            f"{path} is not a saved result, or is damaged ({error}); pass a file from result.save, "
            "or the model.npz of stiefel-spca fit"
        ) from error
    raise ValueError(
        f"{path} has format {contents['version']}, and this release reads up to {VERSION}; "
        "upgrade stiefel-spca"
    )


def _encoded(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    def inner(name: object, part: Any) -> Any:
        return _encoded(part, f"{place}.{name}".removeprefix("."), arrays)

    def tagged(kind: str, held: Any) -> dict[str, Any]:
        return {"kind": kind, "value": held}

    if isinstance(value, Enum):
        return tagged(type(value).__name__, value.value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[place] = value
        return tagged("array", place)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Field):
        return tagged("field", value.name)
    if isinstance(value, datetime.date):
        return tagged("time" if hasattr(value, "hour") else "date", value.isoformat())
    if isinstance(value, dict):
        return tagged("dict", [[inner(key, key), inner(key, part)] for key, part in value.items()])
    if type(value) in (list, tuple):
        parts = [inner(index, part) for index, part in enumerate(value)]
        return parts if isinstance(value, list) else tagged("tuple", parts)
    if type(value).__module__.startswith("stiefel_spca."):
        names = [each.name for each in fields(value)] if is_dataclass(value) else value._fields
        return tagged(type(value).__name__, {n: inner(n, getattr(value, n)) for n in names})
    raise TypeError(
        f"{place} is a {type(value).__name__}, which cannot be saved without pickle; use text, "
        "numbers or dates as the names of columns, and arrays or numbers as parameters"
    )


def _decoded(tree: Any, arrays: Mapping[str, Array], classes: Mapping[str, type]) -> Any:
    def inner(part: Any) -> Any:
        return _decoded(part, arrays, classes)

    match tree:
        case list():
            return [inner(part) for part in tree]
        case {"kind": "array", "value": name}:
            return arrays[name]
        case {"kind": "field", "value": name}:
            return field_named(name)
        case {"kind": "time", "value": text}:
            return datetime.datetime.fromisoformat(text)
        case {"kind": "date", "value": text}:
            return datetime.date.fromisoformat(text)
        case {"kind": "tuple", "value": parts}:
            return tuple(inner(parts))
        case {"kind": "dict", "value": pairs}:
            return dict(inner(pairs))
        case {"kind": kind, "value": dict(parts)}:
            return classes[kind](**{name: inner(part) for name, part in parts.items()})
        case {"kind": kind, "value": member}:
            return classes[kind](member)
    return tree
