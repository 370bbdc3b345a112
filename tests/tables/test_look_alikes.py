"""Headers and names that look like numbers or like other headers, and the reverse."""

import numpy as np
import pytest

from stiefel_spca.cli.tables import codes

pytest.importorskip("pyarrow")

RNG = np.random.default_rng(0)
PUPILS = [first + last for first in ("Al", "Be", "Cor", "Dan") for last in ("a", "in", "ette", "o")]
POSSIBLE = np.array([10, 20, 50, 100, 25, 40])
MARKS = RNG.binomial(POSSIBLE, 0.7, (len(PUPILS), 6))
X = (15 + RNG.normal(size=(30, 4))).round(2)


def told(table):
    return " ".join(table.account())


def gradebook(label, first, marks):
    rows = zip([label, *PUPILS], [first, *marks], strict=True)
    lines = [",".join([name, *map(str, row)]) for name, row in rows]
    return "\n".join(["Student,quiz,essay,lab,exam,talk,poster", *lines])


def aligned(header):
    return "\n".join([header, *("".join(f"{x:10.2f}" for x in row) for row in X)]) + "\n"


@pytest.mark.parametrize("marks", [MARKS, MARKS - 0.5 * RNG.integers(2, size=MARKS.shape)])
def test_possible_points_above_names_are_no_sample(read, marks):
    table = read(gradebook("Points Possible", POSSIBLE, marks))
    np.testing.assert_array_equal(table.values, marks)
    assert "--header 1" in told(table)


def test_the_best_pupil_may_come_first(read):
    best = MARKS.max(axis=0) + 1
    assert len(read(gradebook("Zoe", best, MARKS)).values) == len(PUPILS) + 1


@pytest.mark.parametrize(
    ("label", "first"),
    [("Detection limit", [1, 2, 1, 3, 1, 2]), ("Saturation", MARKS.max(axis=0) + 3)],
)
def test_a_first_row_that_bounds_every_column_is_pointed_out(read, label, first):
    text = gradebook(label, first, MARKS)
    assert f"took {label!r} on line 2 as a sample" in told(read(text))
    assert "as a sample" not in told(read(text, header=1))


def test_limits_among_the_values_of_numbered_samples_are_pointed_out(read):
    rows = zip(["LOD", *(f"S{i}" for i in range(29))], X, strict=True)
    lines = [",".join([name, *map(str, row)]) for name, row in rows]
    table = read("\n".join(["sample,Cu,Zn,Pb,Ni", *lines]))
    np.testing.assert_array_equal(table.values, X)
    assert "took 'LOD' on line 2 as a sample" in told(table)


def test_an_ordinary_first_row_is_not_pointed_out(read):
    assert "as a sample" not in told(read(gradebook("Zoe", MARKS[0] + 1, MARKS)))


def test_a_bare_comment_mark_may_follow_the_header(read):
    rows = "".join(",".join(f"{x:6.2f}" for x in row) + "\n" for row in X)
    table = read("# A station\n#\n# TG = mean\n#\n#   TG,    TN,    TX,    FG\n# \n" + rows)
    assert table.names == ["TG", "TN", "TX", "FG"]
    np.testing.assert_array_equal(table.values, X)


def test_phrases_with_as_many_words_as_there_are_columns_are_pointed_out(read):
    assert "each word" in told(read(aligned("        Air temp            Dew point")))
    assert "each word" not in told(read(aligned("      wind pressure1       dew      rain")))


@pytest.mark.parametrize(("form", "is_fitted"), [("{}E{}", False), ("{}.0E{}", True)])
def test_wells_are_not_powers_of_ten(read, form, is_fitted):
    cells = [form.format(*RNG.integers(1, 10, 2)) for _ in X]
    lines = [",".join([*map(str, row), cell]) for row, cell in zip(X, cells, strict=True)]
    assert ("spot" in read("\n".join(["a,b,c,d,spot", *lines])).names) == is_fitted


def test_a_wide_table_has_the_far_values_that_each_column_has_alone(monkeypatch):
    values = RNG.negative_binomial(1, RNG.uniform(0.05, 0.9, 600), (40, 600)).astype(float)
    values[:3, :200] = RNG.integers(-30, 30, 200)
    values[RNG.random(values.shape) < 0.1] = np.nan
    found = list(codes._repeated_apart(values))
    monkeypatch.setattr(codes, "_has_gap_behind_copies", lambda steps: np.full(len(steps), True))
    assert len(found) > 20 and found == list(codes._repeated_apart(values))


@pytest.mark.parametrize(
    ("cells", "levels"), [("007 012", ["007", "012"]), ("5% 9%", ["5%", "9%"]), ("7 12", [7, 12])]
)
def test_a_level_keeps_a_spelling_that_is_not_just_its_number(read, cells, levels):
    rows = zip(X, cells.split() * 15, strict=True)
    lines = [",".join([*map(str, row), cell]) for row, cell in rows]
    table = read("\n".join(["a,b,c,d,kind", *lines]), categories=["kind"])
    assert list(table.aside["kind"].values[:2]) == levels


@pytest.mark.parametrize(
    "cells",
    [
        [100000 + 100 * (i // 3) + 20 * (i % 3) for i in range(len(X))],
        np.cumsum(np.resize([60, 60, 600, 60, 60, 120, 60, 60], len(X))),
        [f"+49{number}" for number in RNG.integers(10**8, 10**9, len(X))],
    ],
    ids=["clock", "ticks with pauses", "telephone"],
)
def test_a_last_column_that_measures_nothing_is_set_aside(read, cells):
    lines = [",".join(map(str, [*row, cell])) for row, cell in zip(X, cells, strict=True)]
    assert read("\n".join(["a,b,c,d,e", *lines])).names == list("abcd")


def test_a_measurement_that_sorts_the_rows_stays(read):
    rows = X[np.argsort(X[:, 0])]
    lines = [",".join(map(str, [*row, round(1e4 * row[0]) + i])) for i, row in enumerate(rows)]
    assert read("\n".join(["a,b,c,d,e", *lines])).names == list("abcde")


def test_the_numbers_of_the_columns_are_no_sample(read):
    lines = [",".join(map(str, row)) for row in X - 12]
    assert len(read("\n".join(["a,b,c,d", "1,2,3,4", *lines])).values) == len(X)
