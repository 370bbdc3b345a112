"""A result as an .npz file without pickle: its arrays by name, and all else as JSON.

The member "contents" holds the format's version and a tree. In the tree, None, truth values, finite
numbers, text and lists stand for themselves, and anything else is {"kind": ..., "value": ...}.
`SCHEMA` lists the kinds of record, whose value is an object with the fields that it names.
"""

import datetime
import json
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from stiefel_spca.algebra import Array, Field, field_named
from stiefel_spca.files import staging

FORMAT, VERSION = "stiefel-spca result", 3

_RUN = "loadings point cost converged message iterations trace explained_variance_ratio parameters"
_MOMENTS = "score_covariance total_variance cross_covariance variances constant"
_TRANSFORM = (
    "field center feature_names scale center_is_known fits_missing imputer detector steps epsilon "
    "kinds screen"
)
SCHEMA = {
    "Result": f"{_RUN} subspace stationarity method status",
    "TRexResult": f"{_RUN} subspace stationarity method status",
    "Trace": "cost cpu_time wall_time passes adjusted_variance",
    "Selection": "selected indices occurrences fdp dummies stop voting_level",
    "Subspace": f"transform loadings {_MOMENTS} limits",
    "ImageSubspace": f"transform loadings {_MOMENTS} limits",
    "MixedSubspace": f"transform loadings {_MOMENTS} limits numbers",
    "Transform": _TRANSFORM,
    "MixedTransform": f"{_TRANSFORM} coding numbers law",
    "Coding": "names levels ordered",
    "NormalLaw": "center scale precision bounds",
    "FactorModel": "center noise basis gains bounds",
    "CellDetector": "model residual_scales column_scales doubts limits",
    "Logarithm": "columns",
    "StandardNormalVariate": "",
    "Kinds": "kind step value",
    "Screen": "scale center axes variances typical bounds directions",
    "TailLimits": "whitening distances weights floor",
    "OutlierLimits": "whitening beta rank count scale dof floor",
}


def write_archive(value: Any, path: Path) -> None:
    """Write the file whole, or leave what was there."""
    arrays: dict[str, Any] = {}
    contents = {"format": FORMAT, "version": VERSION, "tree": _encoded(value, "", arrays)}
    arrays["contents"] = np.bytes_(json.dumps(contents, allow_nan=False).encode())
    path = path.resolve()
    with staging(path.parent) as drafts, (drafts / path.name).open("wb") as file:
        np.savez(file, **arrays)


def read_archive(path: Path, classes: Mapping[str, Any]) -> Any:
    """The object in a file, built of these classes alone."""
    size = path.stat().st_size
    try:
        with ZipFile(path) as archive:
            # Our files are never compressed. One that is could expand to fill the memory.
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
        place = next((name for name, known in arrays.items() if known is value), place)
        arrays[place] = value
        return tagged("array", place)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return tagged("number", str(value))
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
    kind = type(value).__name__
    if kind in SCHEMA:
        held = {
            name: getattr(value, f"_{name}" if hasattr(value, f"_{name}") else name)
            for name in SCHEMA[kind].split()
        }
        return tagged(kind, {name: inner(name, part) for name, part in held.items()})
    raise TypeError(
        f"{place} is a {type(value).__name__}, which cannot be saved without pickle; use text, "
        "numbers or dates as the names of columns, and arrays or numbers as parameters"
    )


def _decoded(tree: Any, arrays: Mapping[str, Array], classes: Mapping[str, Any]) -> Any:
    def inner(part: Any) -> Any:
        return _decoded(part, arrays, classes)

    match tree:
        case list():
            return [inner(part) for part in tree]
        case {"kind": "array", "value": name}:
            return arrays[name]
        case {"kind": "number", "value": text}:
            return float(text)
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
