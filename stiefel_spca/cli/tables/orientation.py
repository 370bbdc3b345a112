"""Tables whose samples are in columns, as instruments and sequencing pipelines write them."""

import re
from collections.abc import Sequence

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.roles import IDENTIFIER, is_ordered
from stiefel_spca.analysis.times import ELAPSED
from stiefel_spca.cli.tables.file_cells import Grid
from stiefel_spca.cli.tables.file_roles import roles_of
from stiefel_spca.cli.tables.header import has_digit
from stiefel_spca.cli.tables.numbers import Numbers

_FEATURES = re.compile(
    r"(?i)#?(id_ref|(gene|probe|feature|otu|asv|transcript|protein)s?([ _.]?(id|name|symbol))?)"
)
_SAMPLE = re.compile(r"(?i)GSM\d|sample[ _.]?\d")
_ANNOTATION = re.compile(
    r"(?i)(.*[ _.]|gene|eff)?(length|start|end|stop|pos|position|chr|gc|mass|m/?z|rt|time)"
)
_ROWS = 2000  # enough to judge how the columns go together


def seems_transposed(grid: Grid, found: Numbers, roles: Sequence[str | None]) -> bool:
    """Whether the names, or the numbers themselves, suggest that each column is a sample."""
    names = grid.names or [""]
    are_samples = np.mean([bool(_SAMPLE.match(name)) for name in names]) > 0.5
    if are_samples or "wavelengths" in roles or _FEATURES.fullmatch(names[0]):
        return True
    values = found.values[:_ROWS, [role is None for role in roles]]
    values = values[np.isfinite(values).all(axis=1)]
    n, p = values.shape
    if p < 3 or n < 3 * p or roles[0] not in ("an axis", "identifiers"):
        return False
    if not found.words[:, 0].any():
        is_named_otherwise = ELAPSED.fullmatch(names[0]) or IDENTIFIER.fullmatch(names[0])
        return not is_named_otherwise and _are_curves(found.values[:, 0], values)
    are_years = all(name.isdigit() for name in names[-p:])
    return not are_years and _share_of_rows(values) > 0.85


def label_columns(grid: Grid, found: Numbers) -> list[int]:
    """The columns that describe the variables, and are no samples. The first one names them."""
    names = grid.names or [""] * len(grid.columns)
    roles = roles_of(grid, found)
    labels: list[int] = []
    for j, (name, role) in enumerate(zip(names, roles, strict=True)):
        is_numbered = j > 0 and has_digit(name) and not found.words[:, j].all()
        is_described = _FEATURES.fullmatch(name) or _ANNOTATION.fullmatch(name)
        if role == "wavelengths":
            labels.insert(0, j)
        elif is_described or (role not in (None, "empty") and not is_numbered):
            labels.append(j)
    others = [j for j in range(len(names)) if j not in labels]
    return labels + _unlike_samples(found.values[:_ROWS], names, others)


def _are_curves(axis: Array, values: Array) -> bool:
    """Whether the columns are smooth and alike, on an axis that does not count from 0 or 1."""
    if not is_ordered(axis) or abs(axis).min() <= 1 or (values.std(axis=0) == 0).any():
        return False
    # Von Neumann's ratio is 2 for values in a random order, and near 0 for a smooth curve.
    ratios = np.mean(np.diff(values, axis=0) ** 2, axis=0) / values.var(axis=0)
    return bool(np.median(ratios) < 0.5 and np.median(np.corrcoef(values.T)) > 0.5)


def _ranks(values: Array) -> Array:
    """The ranks of all the values together, which no skew or outlier sways."""
    return np.searchsorted(np.sort(values, axis=None), values)


def _share_of_rows(values: Array) -> float:
    """The share of the ranks' variance between rows, if the columns are all on one level.

    Variables differ in level, and samples much less, so it is near 1 if the rows are variables.
    """
    ranks = _ranks(values)
    if ranks.mean(axis=0).var() >= 0.05 * ranks.var():
        return 0.0
    return float(ranks.mean(axis=1).var() / ranks.var())


def _unlike_samples(values: Array, names: Sequence[str], columns: list[int]) -> list[int]:
    """The columns that, unlike the samples, have no digit in their names and correlate weakly.

    Either sign alone would also hold for a control, or for a sample that failed.
    """
    samples = [j for j in columns if has_digit(names[j])]
    if not len(columns) / 2 < len(samples) < len(columns):
        return []
    values = values[np.isfinite(values[:, columns]).all(axis=1)]
    if len(values) < 20:  # too few for a correlation
        return []
    profile = _ranks(np.median(values[:, samples], axis=1))
    with np.errstate(invalid="ignore", divide="ignore"):
        likeness = {j: np.corrcoef(profile, _ranks(values[:, j]))[0, 1] for j in columns}
    usual = np.median([likeness[j] for j in samples])
    return [j for j in columns if j not in samples and usual > 0.6 and likeness[j] < usual / 2]
