"""Columns that only tell the time: dates, the parts of a calendar or a clock, and counters."""

import re
from collections.abc import Sequence

import numpy as np

from stiefel_spca.algebra import Array

RUN = 10  # so many values in order are not chance: the probability is 1/10!
_MOST = 0.75  # the least share of regular steps in a counter; working days have four in five
_LEVELS = 6  # a regular column with at most so many values is a factor of an experiment
_FIRST_YEAR = 1800  # few records of measurements begin earlier

DATE = re.compile(
    r"(\d{1,4}([-/.])\d\d?\2\d{1,4}|\d{4}[-/.]\d\d?|\d\d?[-/.]\d{4}|\d{4}[- ]?[qmw]\d\d?)([ T].*)?"
    r"|\d\d?:\d\d.*"
    r"|(\d\d?[-. ]+)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-., ]+\d[\d, ]*",
    re.IGNORECASE,
)
_COMPACT_DATE = re.compile(
    r"(1[89]|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d(\d\d)?)?)?)?"
)
_DATE_NAME = re.compile(r"(?i)#?((.*[ _.])?(date|timestamp)|datum|year|yr|yy|yyyy|quarter|month)")
# A part of a date, and its largest value. An hour may be written as 2330.
_PARTS = {
    r"day|doy|day.?of.?(the.)?(year|month)|julian.?day": 366,
    r"week|week.?of.?(the.)?year": 53,
    r"weekday|dow|day.?of.?(the.)?week": 7,
    r"hhmm|hour|hour.?of.?(the.)?day": 2400,
    r"minute|second": 60,
}
_PART_NAME = re.compile("|".join(_PARTS), re.IGNORECASE)
# These may also be a heart rate, a rainfall or an element, unless they follow a date.
_SHORT_PARTS = {r"mo|mon|mnth|mm": 12, r"dy|dd": 31, r"hr|hh": 24, r"min|mn|mm|sec|ss": 60}
# These may also be durations that were measured, unless they order the rows.
ELAPSED = re.compile(
    r"(?i)((unix|utc|elapsed|decimal|run)[ _.]?)?"
    r"(t|ts|time|epoch|elapsed|m?jd|(milli)?sec(ond)?s?|millis|min(ute)?s?|hours?|days?|year)"
    r"([ _./(\[]+(utc|[mu]?s|sec(ond)?s?|min(ute)?s?|h|hours?|d|days?)[)\]]?)?"
)


def time_columns(values: Array, names: Sequence[str]) -> dict[int, str]:
    """Which columns of (n, p) values are "dates", "times" or "counters", by name or by values."""
    rises = (values[1:] > values[:-1]).sum(axis=0)
    falls = (values[1:] < values[:-1]).sum(axis=0)
    # Time runs one way, but a clock starts again, and so does each subject of a panel.
    one_way = np.minimum(rises, falls) <= np.maximum(rises, falls) / 4
    lows = values.min(axis=0, initial=np.inf, where=np.isfinite(values))
    found: dict[int, str] = {}
    for j, name in enumerate(names):
        follows_date = found.get(j - 1) == "dates"
        is_named = _DATE_NAME.fullmatch(name) or _PART_NAME.fullmatch(name)
        if not (one_way[j] or lows[j] >= _FIRST_YEAR or follows_date or is_named):
            continue  # this skips nearly all the columns of a wide table
        numbers = values[np.isfinite(values[:, j]), j]
        if not numbers.size:
            continue
        if _is_date(numbers, name, follows_date=follows_date, first=j == 0):
            found[j] = "dates"
        elif one_way[j] and _is_elapsed(numbers, name):
            found[j] = "times"
        elif one_way[j] and _counts(numbers):
            found[j] = "counters"
        elif follows_date and _subdivides(values[:, j], values[:, j - 1]):
            found[j] = "dates"
    for j in reversed(range(len(names) - 1)):
        if j + 1 in found and _is_carried(values[:, j], values[:, j + 1]):
            found[j] = found[j + 1] = "dates"
    return found


def _is_date(numbers: Array, name: str, *, follows_date: bool, first: bool) -> bool:
    low, high = numbers.min(), numbers.max()
    is_whole = not (numbers % 1).any()
    if _DATE_NAME.fullmatch(name):
        return True
    if is_whole and low >= 0:
        parts = _PARTS | _SHORT_PARTS if follows_date else _PARTS
        if any(high <= top and re.fullmatch(part, name.lower()) for part, top in parts.items()):
            return True
        is_compact = all(_COMPACT_DATE.fullmatch(f"{x:.0f}") for x in numbers)
        if is_compact and low < high and (first or len(numbers) > 3):
            return True
    if len(numbers) < RUN or not _FIRST_YEAR <= low < high <= 2100:
        return False
    steps = np.diff(numbers)  # of years, which may have fractions
    return bool(np.abs(steps).max() <= 1 and (steps.min() >= 0 or steps.max() <= 0))


def _is_elapsed(numbers: Array, name: str) -> bool:
    """Whether a column that runs one way is named as a time, or counts the seconds since 1970."""
    if len(np.unique(numbers)) < RUN:
        return False
    if ELAPSED.fullmatch(name):
        return True
    low, high = numbers.min(), numbers.max()
    is_epoch = any(1e9 <= low / unit < 2.2e9 for unit in (1, 1e3, 1e6, 1e9))  # 2001 to 2039
    return bool(is_epoch and high < 1.05 * low)  # a population of that size would vary more


def _counts(numbers: Array) -> bool:
    """Whether a column changes by equal steps at equal intervals, as a clock does. It may restart.

    A rating by which the rows are sorted has equal steps too, but at unequal intervals.
    """
    changes = np.flatnonzero(np.diff(numbers))
    if len(numbers) < RUN or len(changes) < _LEVELS or numbers.min() < 0:
        return False
    moves = numbers[changes + 1] - numbers[changes]
    step = np.sort(moves)[len(moves) // 2]
    is_regular = np.abs(moves - step) <= 0.02 * abs(step)  # as a month is 0.083 or 0.084 of a year
    if is_regular.mean() < _MOST:
        return False
    first, *stays, last = np.diff(changes, prepend=-1, append=len(numbers) - 1).tolist()
    pace = np.median(stays)
    has_pace = np.mean(np.abs(stays - pace) <= 0.15 * pace) >= _MOST  # months differ a little
    restarts = numbers[changes + 1][np.sign(moves) != np.sign(step)]
    returns = not restarts.size or np.ptp(restarts) <= 3 * abs(step)  # a month's first working day
    has_course = max(first, last) <= max(stays) and len(np.unique(numbers)) > _LEVELS
    return bool(has_pace and returns and has_course)


def _subdivides(numbers: Array, dates: Array) -> bool:
    """Whether it counts up by one within each date, as the quarters of a year do."""
    return _is_carried(dates, numbers) and set(np.diff(numbers).clip(0)) == {0, 1}


def _is_carried(numbers: Array, finer: Array) -> bool:
    """Whether it changes just where the next column starts again, as a month does with the day."""
    steps, finer_steps = np.diff(numbers), np.diff(finer)
    usual_direction = np.sign(np.sign(finer_steps).sum())
    restarts = finer_steps * usual_direction < 0
    if (numbers % 1 != 0).any() or not restarts.any():
        return False
    is_next = (np.abs(steps) == 1) | (np.minimum(numbers[1:], numbers[:-1]) == 1)  # or January
    return bool(np.array_equal(steps != 0, restarts) and is_next[restarts].all())
