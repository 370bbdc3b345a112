"""Numbers such as -999 that stand for a missing value."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.cli.tables.sheet import Codes, in_words

# Runs of nines and their neighbours in surveys, the ends of 16 bits, and the fill values of grids.
_CODE = re.compile(
    r"-9(\.9+)?|-?(9+[789](\.9+|\.25)?|77+|88+|3276[78]|65535|(1|9\.9\d*|3\.4\d*)e\+[23]\d)"
)
_ROUND = re.compile(r"-[1-8]|-[1-9]00+")  # which are as often measured, and need more evidence


def blank_codes(
    values: Array, names: Sequence[str], given: Sequence[float], known: Codes, detect: bool
) -> tuple[Codes, list[str]]:
    """Put NaN in place of the `given` codes, and of those detected; list them, also in words.

    A code is detected if it has the look of one, lies at an end of a column, stands apart from the
    rest, and repeats. A negative one then also holds wherever else it ends a column. One that is
    `known` from the fitted rows needs no such evidence.
    """
    ends: dict[tuple[float, int], bool] = {}
    taken = {(code, j) for code in given for j in range(len(names)) if code in values[:, j]}
    extremes = np.transpose([np.fmin.reduce(values), np.fmax.reduce(values)]).tolist()
    for j, pair in enumerate(extremes if detect else []):
        if any(_looks_like_code(x) or x in given for x in pair):
            rest = np.setdiff1d(values[~np.isnan(values[:, j]), j], given)
            ends |= {(code, j): apart for code, apart in _codes_at_ends(rest).items()}
    known = known if detect else []
    repeats = Counter({code: 2 for code, _ in known})
    places = [(code, names.index(name)) for code, name in known if name in names]
    taken |= {(code, j) for code, j in places if code in values[:, j]}
    for (code, j), apart in ends.items():
        repeats[code] += apart * int(np.sum(values[:, j] == code))
    taken |= {(code, j) for code, j in ends if repeats[code] > 1 and (ends[code, j] or code < -8)}
    taken |= {(low, j) for j, (low, _) in enumerate(extremes) if repeats[low] > 1 and low <= -99}

    notes = []
    for code in sorted({code for code, _ in taken}):
        own = sorted(j for each, j in taken if each == code)
        holes = values[:, own] == code
        values[:, own] = np.where(holes, np.nan, values[:, own])
        cells = f"{holes.sum():,} cell{'s' * int(holes.sum() > 1)}"
        where = f"{cells} of {in_words('', [names[j] for j in own])}"
        cure = "" if code in given else " (else pass --missing none)"
        notes.append(f"took {code:.10g} as missing in {where}{cure}")
    doubts = [(code, j) for code, j in ends if (code, j) not in taken]
    return [(code, names[j]) for code, j in sorted(taken)], notes + [
        f"read {code:.10g} under {names[j]!r} as a number (else pass --missing {code:.10g})"
        for code, j in doubts[:3]
    ]


def _looks_like_code(x: float) -> bool:
    text = f"{x:.0f}" if 1e6 < abs(x) < 1e12 else f"{x:.7g}"  # all that single precision keeps
    return bool(_CODE.fullmatch(text) or _ROUND.fullmatch(text))


def _codes_at_ends(distinct: Array) -> dict[float, bool]:
    """Of a column's sorted values, those that may be codes, and whether each stands apart."""
    low, high = 0, len(distinct)
    top = 0 if np.sum(distinct < 0) <= 3 else -9  # more values below zero are a scale
    while low < high and distinct[low] < top and _looks_like_code(distinct[low]):
        low += 1
    while low < high and distinct[high - 1] > 0 and _looks_like_code(distinct[high - 1]):
        high -= 1
    rest = distinct[low:high]
    found: dict[float, bool] = {}
    for code in [*distinct[:low].tolist(), *distinct[high:].tolist()]:
        if len(rest) < 2:
            found |= {code: False} if abs(code) > 99 else {}
            continue
        gap, span = max(rest[0] - code, code - rest[-1]), rest[-1] - rest[0]
        lone_sign, usual = code < 0 <= rest[0], np.ptp(np.quantile(rest, [0.25, 0.75]))
        if code > 0:  # prices end in nines too
            prices = np.mean([f"{x:.7g}".endswith("9") for x in rest[-10:]]) > 0.5
            apart = gap > 2 * span and not prices
            doubtful = gap > (usual if code > 999 else span)
        elif _ROUND.fullmatch(f"{code:.7g}") and not (code in (-8, -7) and -9 in distinct):
            doubtful = len(rest) >= 10 and (lone_sign or gap > usual) and (low == 1 or code < -8)
            apart = doubtful and gap > span
        else:
            apart = lone_sign or gap > (usual if code < -99 else span)
            doubtful = code < -99
        if apart or doubtful:
            found[code] = bool(apart)
    return found
