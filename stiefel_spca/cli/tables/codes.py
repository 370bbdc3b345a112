"""Numbers such as -999 that stand for a missing value.

A value that repeats and stands apart at an end of its column is pointed out, whatever its digits.
Only if it also has the look of a code is it taken as missing, since a wrong guess loses data.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.sentences import Sentence, in_words
from stiefel_spca.analysis.sheet import Codes

# Runs of nines and their neighbours in surveys, the ends of 16 bits, and the fill values of grids.
_CODE = re.compile(
    r"-9(\.9+)?|-?(9+[789](\.9+|\.25)?|77+|88+|3276[78]|65535|(1|9\.9\d*|3\.4\d*)e\+[23]\d)"
)
_ROUND = re.compile(r"-[1-8]|-[1-9]00+")  # these are often real values, so they need more evidence
_END = 3  # distinct values at one end that may be codes, as 7, 8 and 9 are in a survey
_HEAP = 5  # copies of one value, which a few duplicated rows would not explain
_SHOWN = 8  # doubtful values that get a note each

Place = tuple[float, int]  # a value, and a column in which it occurs


def blank_codes(
    values: Array, names: Sequence[str], given: Sequence[float], known: Codes, detect: bool
) -> tuple[Codes, list[str]]:
    """Put NaN in place of the `given` codes, and of those detected; list them, also in words.

    A code that is `known` from the fitted rows needs no evidence in the same column of new rows.
    """
    places = [(code, j) for code in given for j in range(len(names))]
    doubts: list[Place] = []
    if detect:
        places += [(code, names.index(name)) for code, name in known if name in names]
        detected, doubts = _detected(values, given, known)
        places += detected

    taken = []
    notes: list[str] = []
    for code, columns in _by_value(places).items():
        holes = _equal(values[:, columns], code)
        values[:, columns] = np.where(holes, np.nan, values[:, columns])
        if holes.any():
            titles = [names[j] for j in np.compress(holes.any(axis=0), columns)]
            taken += [(code, title) for title in titles]
            cells = f"{holes.sum():,} cells" if holes.sum() > 1 else "1 cell"
            cure = "" if code in given else "else pass --missing none"
            fact = f"took {code:.15g} as missing in {cells} of {in_words('', titles)}"
            notes.append(Sentence(fact, cure))
    if detect:
        doubts += _repeated_apart(values)
    doubts = [(code, j) for code, j in doubts if _equal(values[:, j], code).any()]
    return taken, notes + _pointed_out(values, names, doubts)


def _pointed_out(values: Array, names: Sequence[str], doubts: list[Place]) -> list[str]:
    """A note for each doubtful value, with those first that are doubtful in the most columns."""
    groups = sorted(_by_value(doubts).items(), key=lambda group: -len(group[1]))
    notes: list[str] = []
    for code, columns in groups[:_SHOWN]:
        text = f"{code:.15g}"
        titles = in_words("", [repr(names[j]) for j in columns])
        # After a space, the parser would take -1e+30 for another option.
        cure = f"pass --missing{'=' if 'e' in text else ' '}{text}"
        if _equal(values, code).any(axis=0).sum() > len(columns):
            cure = f"empty those cells, or {cure}, which holds for other columns too"
        fact = f"read {text} under {titles} as a number, though it stands apart"
        notes.append(Sentence(fact, f"else {cure}"))
    rest = [f"{code:.15g}" for code, _ in groups[_SHOWN:]]
    if rest:
        notes.append(f"read more values that stand apart as numbers: {in_words('', rest, 20)}")
    return notes


def _repeated_apart(values: Array) -> Iterator[Place]:
    """The values that repeat and stand apart at either end of their columns."""
    steps = np.diff(np.sort(values.T))
    suspects = _has_gap_behind_copies(steps) | _has_gap_behind_copies(steps[:, ::-1])
    for j in np.flatnonzero(suspects).tolist():
        column = values[:, j]
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        for outwards in (slice(None), slice(None, None, -1)):
            ordered, repeats = distinct[outwards], counts[outwards]
            if (repeats[-_END:] > 1).any():
                size = _size_of_far_end(ordered, repeats)
                far = slice(len(ordered) - size, None)
                yield from ((code, j) for code in ordered[far][repeats[far] > 1].tolist())


def _has_gap_behind_copies(steps: Array) -> Array:
    """Which columns may have a far end, from the (p, n − 1) steps inwards through sorted values.

    One of their first gaps follows a repeated value, and is at least twice the next gap. Testing
    that for all columns at once spares a wide table nearly all calls of `_size_of_far_end`.
    """
    found = np.full(len(steps), False)
    if not steps.size:
        return found
    columns = np.arange(len(steps))
    is_tie = steps == 0
    first_tie = np.where(is_tie.any(axis=1), is_tie.argmax(axis=1), np.inf)
    is_gap = steps > 0
    place = is_gap.argmax(axis=1)
    for _ in range(_END):
        is_gap[columns, place] = False
        following = is_gap.argmax(axis=1)
        is_wide = steps[columns, place] / 2 >= steps[columns, following]
        found |= is_wide & is_gap[columns, following] & (first_tie < place)
        place = following
    return found


def _size_of_far_end(distinct: Array, counts: Array) -> int:
    """How many of the last distinct values a gap separates from the others; 0 if none does.

    The gap is compared with the nearer half of the other distinct values, which neither copies nor
    a code at the other end can sway. It must be twice their widest gap, which rules out a sparse
    tail, and exceed that gap by more than their length. For a heap of one value, a third of that
    length is enough, as for 9 beside ratings from 1 to 7.
    """
    for size in range(min(_END, len(distinct) - 2), 0, -1):
        rest = distinct[:-size]
        middle = (rest[(len(rest) - 1) // 2] + rest[len(rest) // 2]) / 2
        gap = abs(distinct[-size] - rest[-1])
        length = abs(rest[-1] - middle)
        if gap <= length / 3 or gap < 2 * abs(rest[-1] - rest[-2]):
            continue
        if counts[:-size].sum() < (_HEAP if size == 1 else counts.sum() / 2):
            continue  # the others are too few to be the measurements
        steps = np.abs(np.diff(rest[(len(rest) - 1) // 2 :]))
        needed = length / 3 if size == 1 and counts[-1] >= _HEAP else 1.25 * length
        is_scale = (steps == 1).all() or (len(steps) > 1 and np.ptp(steps) == 0)
        if len(rest) < 10 and not is_scale:  # a few doses or levels, which may rise tenfold
            needed = 10 * size * length
        if gap / 2 >= steps.max() and gap - steps.max() >= needed:
            return size
    return 0


def _detected(
    values: Array, given: Sequence[float], known: Codes
) -> tuple[list[Place], list[Place]]:
    """Of the values with the look of a code at an end: those that are codes, and the doubtful.

    A code stands apart, and does so in two cells or more. A low one then also holds wherever else
    it ends a column.
    """
    lows, highs = np.fmin.reduce(values).tolist(), np.fmax.reduce(values).tolist()
    ends: dict[Place, bool] = {}
    for j, extremes in enumerate(zip(lows, highs, strict=True)):
        if any(_looks_like_code(x) or (given and _as_written(x) in given) for x in extremes):
            distinct = np.unique(values[~np.isnan(values[:, j]), j])
            for code in given:
                distinct = distinct[~_equal(distinct, code)]
            ends |= {(_as_written(x), j): apart for x, apart in _codes_at_ends(distinct).items()}
    repeats = Counter({_as_written(code): 2 for code, _ in known})
    for (code, j), apart in ends.items():
        if apart:
            repeats[code] += int(_equal(values[:, j], code).sum())
    codes = [(code, j) for (code, j), apart in ends.items() if apart or code <= -9]
    codes += [(_as_written(low), j) for j, low in enumerate(lows) if low <= -99]
    return [(code, j) for code, j in codes if repeats[code] > 1], list(ends)


def _codes_at_ends(distinct: Array) -> dict[float, bool]:
    """Of a column's sorted values, those that may be codes, and whether each stands apart."""
    low, high = 0, len(distinct)
    top = 0 if np.sum(distinct < 0) <= _END else -9  # more values below zero are a scale
    while low < high and distinct[low] < top and _looks_like_code(distinct[low]):
        low += 1
    while low < high and distinct[high - 1] > 0 and _looks_like_code(distinct[high - 1]):
        high -= 1
    rest = distinct[low:high]
    found: dict[float, bool] = {}
    for code in [*distinct[:low].tolist(), *distinct[high:].tolist()]:
        if len(rest) < 2:
            if abs(code) > 99:
                found[code] = False
            continue
        gap = max(rest[0] - code, code - rest[-1])
        span = rest[-1] - rest[0]
        usual = np.ptp(np.quantile(rest, [0.25, 0.75]))  # the interquartile range
        lone_sign = code < 0 <= rest[0]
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


@lru_cache(maxsize=1024)  # the columns of a table of counts share their extremes
def _looks_like_code(x: float) -> bool:
    text = f"{x:.0f}" if 1e6 < abs(x) < 1e12 else f"{x:.7g}"  # all that single precision keeps
    return bool(_CODE.fullmatch(text) or _ROUND.fullmatch(text))


def _as_written(x: float) -> float:
    """A number that was stored in single precision, as it was typed: -999.9 for -999.9000244."""
    return float(str(np.float32(x))) if x == _in_single_precision(x) else x


def _in_single_precision(x: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(x))


def _equal(values: Array, code: float) -> Array:
    """Which values are this code, in double precision or in single."""
    return (values == code) | (values == _in_single_precision(code))


def _by_value(places: Sequence[Place]) -> dict[float, list[int]]:
    columns = defaultdict(list)
    for code, j in sorted({(_as_written(code), j) for code, j in places}):
        columns[code].append(j)
    return columns
