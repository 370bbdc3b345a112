"""Variables that are places on an axis, as the channels of a spectrum are, and bands of them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stiefel_spca.algebra import Array

_NAME = re.compile(r"(\D*?)((?:^-)?\d+(?:[.,]\d+)?)(\D.*)?")
_FEWEST = 10  # channels that make a spectrum, if their names show an axis
_FEWEST_UNNAMED = 30  # and if they do not
_GAP = 1.75  # a step that is this many times those around it is a gap in the axis
_SMOOTH = 0.1  # von Neumann's ratio of successive differences, which is 2 in a random order


class Axis(NamedTuple):
    """Where the variables lie, and how a curve passes through them."""

    places: Array  # (p,), with NaN for the few variables that are no channels
    runs: list[Array]  # the channels in ascending order, cut at each gap
    unit: str
    names: Sequence[str]

    @property
    def others(self) -> Array:
        return np.flatnonzero(np.isnan(self.places))

    def bands(self, marked: Array, bridge: int = 0) -> list[tuple[str, Array]]:
        """The runs of marked channels, across up to `bridge` others: their names and members."""
        found = [np.array([j]) for j in self.others if marked[j]]
        for run in self.runs:
            at = np.flatnonzero(marked[run])
            parts = np.split(at, 1 + np.flatnonzero(np.diff(at) > 1 + bridge))
            found += [run[part] for part in parts if part.size]
        return [(self._title(band), band) for band in found]

    def _title(self, band: Array) -> str:
        if len(band) == 1 or self.unit == "channel":
            return "–".join(self.names[j] for j in dict.fromkeys(band[[0, -1]]))
        return f"{self.places[band[0]]:g}–{self.places[band[-1]]:g} {self.unit}"


def axis_of(names: Sequence[str], profiles: Array | None = None) -> Axis | None:
    """The axis of names such as 1102, "1102 nm" or "nm1102", if they are about evenly spaced.

    Other names, including mere numberings such as "g1" and "g2", get an axis only if the real
    (p, k) `profiles` change smoothly from each variable to the next.
    """
    matches = [_NAME.fullmatch(name) for name in names]
    forms = Counter((match[1], match[3]) for match in matches if match)
    form, count = max(forms.items(), key=lambda item: item[1], default=(("", ""), 0))
    places = np.arange(1.0, len(names) + 1)
    if count >= max(0.9 * len(names), _FEWEST):
        numbers = [m[2].replace(",", ".") if m and (m[1], m[3]) == form else "nan" for m in matches]
        given = np.array(numbers, float)
        order = np.argsort(given)[:count]
        steps = np.diff(given[order])
        around = np.median(sliding_window_view(np.pad(steps, 3, mode="reflect"), 7), axis=1)
        if steps.all() and np.mean(np.abs(steps / around - 1) < 0.2) >= 0.8:
            runs = np.split(order, 1 + np.flatnonzero(steps > _GAP * around))
            is_numbering = given[order[0]] <= 1 and np.median(steps) == 1
            if not is_numbering or (profiles is not None and _is_smooth(profiles[order])):
                unit = f"{form[0]} {form[1] or ''}".strip(" _.")
                return Axis(given, runs, unit if len(unit) > 1 else "channel", names)
    if profiles is None or not _is_smooth(profiles):
        return None
    return Axis(places, [np.arange(len(names))], "channel", names)


def _is_smooth(profiles: Array) -> bool:
    steps = np.diff(profiles, axis=0)
    spread = profiles - profiles.mean(axis=0)
    return len(profiles) >= _FEWEST_UNNAMED and np.sum(steps**2) < _SMOOTH * np.sum(spread**2)
