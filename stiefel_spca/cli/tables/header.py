"""Which of a table's first rows are its header, and what they call its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from unicodedata import normalize

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.analysis.roles import WAVELENGTH, in_order
from stiefel_spca.analysis.sentences import Sentence
from stiefel_spca.analysis.times import DATE
from stiefel_spca.cli.tables.file_cells import COMMENT, Cells
from stiefel_spca.cli.tables.numbers import matching, numbers_in

_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°]|°.*|\w{0,4}/\w{1,3}|.*\^-?\d|deg\w*|[kcmnµu]?[gmsl]|[mk]?[VAW]|[hk]?Pa|pp[mb]|yr"
)
_ORANGE_MARK = re.compile(r"([cmi][CDST]?|D)#")  # before the name of a column that is no variable
_ROLES = {
    "class": "class labels",
    "discrete": "categories",
    "meta": "metadata",
    "ignore": "metadata",
}


class Head:
    """The first rows of a file, as far as its first table goes. `at` is an index into them."""

    def __init__(self, cells: Cells, rows: Array) -> None:
        values, words, *_ = numbers_in(*cells.block(rows, cells.lengths[rows].max()))
        counts = (~np.isnan(values)).sum(axis=1)
        wordy = (counts == 0) & (words.sum(axis=1) > 1)
        # A row of words after a gap, below some rows of numbers, is the header of a second table.
        starts_table = wordy & cells.after_gap(rows) & (np.cumsum(counts > 1) > 2)
        end = np.argmax(starts_table) or len(rows)
        self.cells = cells
        self.rows, self.wordy = rows[:end], wordy[:end]
        self.values, self.words = values[:end], words[:end]
        lower = slice(end // 2, end)
        self.numeric = (~np.isnan(values[lower])).sum(axis=0) > words[lower].sum(axis=0)

    def first_full_row(self, known: Sequence[str]) -> int:
        """The first row below any title. Unlike a title, it fills nearly all the columns."""
        cells, rows, wanted = self.cells, self.rows, set(known)
        for at, i in enumerate(rows if wanted else []):
            if 2 * len(wanted.intersection(cells.row(i))) > len(wanted):
                return at
        counts = cells.filled[rows]
        gaps = cells.after_gap(rows)
        lower = slice(len(rows) // 2, None)
        typical = np.median(counts[lower])
        widest = cells.lengths[rows[lower]].max()
        comments = matching(cells.text.take(cells.starts[rows]), COMMENT)
        for at, count in enumerate(counts[:-1]):
            short = count < min(typical - 1, 0.8 * typical) or count == 1 < typical
            # A later row of words is the header instead if it has more of them, has as many and
            # follows a gap, or matches the width of the table better.
            rivals = gaps & (counts >= max(typical, count))
            rivals |= (counts <= widest) & (count > widest + comments[at])
            rivals[at + 1] |= comments[at] or self.words[at + 1].sum() > count
            rivals[at + 1] |= at > 0 and cells.lengths[rows[at + 1]] == widest - 1  # as R's header
            rivals[at + 1] |= self._names_better(at + 1)
            remark = comments[at] and (comments[at + 1] or not cells.filled[rows[at] + 1])
            if comments[at] and comments[at + 1] and are_units(cells.row(rows[at + 1])):
                return at
            if not (short or remark or (rivals & self.wordy)[at + 1 :].any()):
                return at
        return 0

    def _names_better(self, at: int) -> bool:
        """Whether a row names every column, between a logger's own details and the units."""
        above, row = self.cells.row(self.rows[at - 1]), self.cells.row(self.rows[at])
        has_stray_number = 0 < np.isfinite(self.values[at - 1]).sum() < len(above) / 2
        is_complete = all(row) and len(set(row)) == len(row) and not are_units(row)
        return bool(has_stray_number and is_complete and self.wordy[at + 1 : at + 2].any())

    def is_header(self, at: int, known: Sequence[str], notes: list[str]) -> bool:
        """Whether the first full row holds names."""
        line, row = self.cells.lines[self.rows[at]], self.cells.row(self.rows[at])
        if not self.numeric.any() or set(known) & set(row):
            return True
        words = self.numeric & self.words[at]
        numbers, below = self._numbers(at)
        if _are_names(numbers, below):
            fact = f"took the numbers on line {line} as names"
            notes.append(Sentence(fact, "else pass --header 0"))
        elif not words.any():
            advice = f"if line {line} is one, pass --header {line}"
            notes.append(Sentence("found no header", advice))
            return False
        elif words.sum() == 1 and len(numbers) > 2:
            raise ValueError(
                f"line {line} has {row[np.argmax(words)]!r} among numbers; pass --header {line} "
                "if it names the columns, or mend that cell"
            )
        return True

    def continues(self, at: int, by_numbers: bool) -> bool:
        """Whether a row beneath the names holds units, questions, types or a second axis."""
        if at + 1 >= len(self.rows) or not self.numeric.any():
            return False
        numbers, below = self._numbers(at)
        row = self.cells.row(self.rows[at])
        if not numbers.size:  # pandas names the index on a third row, where Orange has its roles
            index = at > 1 and not any(row[1:])
            return bool(self.words[at, self.numeric].any() or index or _ROLES.keys() & row)
        if not by_numbers:
            return False
        # Words that recur further down, such as "<LOD", are faults of the data.
        words = {row[j] for j in np.flatnonzero(self.words[at] & self.numeric)}
        if (self.words[at] & self.numeric).sum() > len(numbers) and are_units(row):
            return not any(words.intersection(self.cells.row(i)) for i in self.rows[at + 3 :])
        enough = len(numbers) > (5 if row[0] and np.diff(numbers, 2).any() else 2)
        is_axis = enough and in_order(numbers) and _apart(numbers, below).all()
        is_count = len(numbers) > 2 and numbers[0] <= 2 and (np.diff(numbers) == 1).all()
        if is_count and _are_multiples_by_design(numbers, below, 1):
            return True  # the columns are numbered, as in official statistics
        labels = row[0], self.cells.row(self.rows[-1])[0]
        own, last = (label.endswith(":") or WAVELENGTH.search(label) for label in labels)
        return bool(is_axis or (own and not last) or self._describes_columns(at))

    def doubts(self, at: int) -> list[str]:
        """A note if the first sample may instead hold the limits of the columns."""
        if at >= len(self.rows) or self.numeric[0]:
            return []
        own, lower = self._labels(at)
        numbers, below = self._numbers(at)
        if not own or not _is_title(own, lower) or len(numbers) < 3:
            return []
        if all(map(has_digit, lower)):
            reason = "its label is unlike the others"
        elif _is_at_an_end(numbers, below):
            reason = "it is at the same end of every column"
        else:
            return []
        line = self.cells.lines[self.rows[at]]
        fact = f"took {own!r} on line {line} as a sample, though {reason}"
        return [Sentence(fact, "if it holds limits, delete that line")]

    def _describes_columns(self, at: int) -> bool:
        """Whether a row of numbers, such as limits or doses, lacks the label that samples have.

        If the samples are labelled by dates or an axis, it is enough that its label is a word. If
        they have names, its numbers must differ in kind too, since the first sample may be called
        "control". If some names have no digit, its numbers must be round upper limits, such as the
        possible points above the marks of a class.
        """
        own, lower = self._labels(at)
        if not _is_title(own, lower):
            return False
        if self.numeric[0]:
            keys = self.values[at + 3 :, 0]
            return bool(self.words[at, 0] and np.isfinite(keys).all() and _is_even(keys))
        if own and all(map(DATE.fullmatch, lower)):
            return True
        numbers, below = self._numbers(at)
        is_whole_by_design = _are_multiples_by_design(numbers, below, 1)
        if own and not all(map(has_digit, lower)):
            is_round = is_whole_by_design or _are_multiples_by_design(numbers, below, 5)
            return bool(is_round and (numbers >= np.fmax.reduce(below)).all())
        is_outside = (numbers < np.fmin.reduce(below)) | (numbers > np.fmax.reduce(below))
        return bool(is_whole_by_design or (len(numbers) > 2 and is_outside.all()))

    def _labels(self, at: int) -> tuple[str, list[str]]:
        """A row's first cell, and those of the rows that lie below any further header."""
        own, *others = self.cells.text.take(self.cells.starts[self.rows[at:]]).tolist()
        return own, others[2:]

    def _numbers(self, at: int) -> tuple[Array, Array]:
        """A row's numbers, and those far enough below them to be data if it is a header."""
        values = self.values[:, self.numeric & np.isfinite(self.values[at])]
        return values[at], values[at + 1 + min(2, (len(values) - at) // 5) :]


def are_units(row: Sequence[str]) -> bool:
    """Whether a row reads as units: a third of its cells recur, or are written as units are."""
    counts = Counter(filter(None, row))
    units = sum(count for cell, count in counts.items() if count > 1 or _UNIT.fullmatch(cell))
    return 3 * units >= counts.total() > 1


def has_digit(label: str) -> bool:
    """Whether a label is numbered, as those of samples often are."""
    return bool(re.search(r"\d", label))


def _is_title(label: str, lower: list[str]) -> bool:
    """Whether a label may be a title: it has no digit, and none of the samples below repeats it."""
    return len(lower) >= 5 and all(lower) and not has_digit(label) and label not in lower


def _is_at_an_end(row: Array, below: Array) -> bool:
    """Whether a row is a lower bound of those below in every column, or an upper bound."""
    return bool((row <= np.fmin.reduce(below)).all() or (row >= np.fmax.reduce(below)).all())


def _are_multiples_by_design(row: Array, below: Array, unit: float) -> bool:
    """Whether a row holds only multiples of a unit, at a chance under 1/1000 among those below."""
    share = 1 - np.mean(below % unit > 0)
    return bool(not (row % unit).any() and share ** len(row) < 1e-3)


def _is_even(numbers: Array) -> bool:
    steps = np.diff(numbers)
    return in_order(numbers) and np.allclose(steps[1:], steps[:-1], rtol=0.05)


def _apart(row: Array, below: Array) -> Array:
    """Which numbers lie outside their column's range by more than the width of that range."""
    low, high = np.fmin.reduce(below, initial=np.inf), np.fmax.reduce(below, initial=-np.inf)
    with np.errstate(invalid="ignore"):
        return ((row < 2 * low - high) | (row > 2 * high - low)) & (len(below) > 2)


def _are_names(row: Array, below: Array) -> bool:
    """Whether a row of numbers is unlike those below, as wavelengths, years or codes are."""
    data = below[np.isfinite(below)]
    if len(row) < 2 or not data.size:
        return False
    whole = not (row % 1).any()
    fractions = np.mean(data % 1 != 0)
    if whole and len(set(row)) == len(row) and (1 - fractions) ** len(row) < 1e-3:
        return True
    if not in_order(row):
        return False
    years = whole and (abs(row - 1950) <= 150).all() and np.mean(abs(data - 1950) <= 150) < 0.5
    alone = (
        len(row) >= 8 and not (np.sign(np.diff(below)) == np.sign(np.diff(row))).all(axis=1).any()
    )
    counted = np.array_equal(row, np.arange(len(row))) and fractions
    return bool(years or alone or counted or _apart(row, below).mean() > 0.5)


def names_in(cells: Cells, rows: Array, width: int) -> tuple[list[str], dict[int, str]]:
    """The names in the first of these rows, and the roles that Orange gives to columns."""
    names, *tiers = (cells.row(i) for i in rows)
    roles = {j: _ROLES[cell] for tier in tiers for j, cell in enumerate(tier) if cell in _ROLES}
    roles |= {j: "metadata" for j, name in enumerate(names) if _ORANGE_MARK.match(name)}
    names[0] = names[0].removeprefix("# ")  # as NumPy writes it
    if names[0] == "#" and len(names) > width:
        del names[0]
    if len(tiers) > 1 and not any(tiers[-1][1:]) and not roles:
        names[0] = tiers[-1][0]  # pandas names the index on a row of its own
    for tier in tiers[:1]:  # a merged cell has its text in its first column, and names below it
        for j in range(2, min(len(names), len(tier))):
            if tier[j] and tier[j - 1] and not names[j]:
                names[j] = names[j - 1]
    if rows[0] and cells.filled[rows[0] - 1] > 1:  # a merged cell has its text in its first one
        above = (cells.row(rows[0] - 1) + [""] * len(names))[: len(names)]
        names[1:] = [name or group for name, group in zip(names[1:], above[1:], strict=True)]
        tiers.append(list(accumulate(above, lambda left, cell: str(cell or left))))
    return told_apart(names, tiers), roles


def told_apart(names: list[str], tiers: list[list[str]]) -> list[str]:
    """The names. One that is repeated gets its cells in the further header rows appended."""
    for tier in tiers:
        counts = Counter(filter(None, names))
        pairs = zip_longest(names, tier[: len(names)])
        names = [f"{name} {more or ''}" if counts[name] > 1 else name for name, more in pairs]
    return [normalize("NFC", " ".join(name.split())) for name in names]
