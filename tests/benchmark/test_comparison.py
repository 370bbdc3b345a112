"""The report's arithmetic, on traces small enough to check by hand."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

from stiefel_spca import Comparison


def run(costs, step=1.0, converged=True, axis=0):
    point = np.eye(3)[:, [axis]]
    count = np.arange(len(costs))
    trace = SimpleNamespace(
        cost=np.array(costs, float), cpu_time=step * count, wall_time=3.0 * count, passes=2 * count
    )
    return SimpleNamespace(
        trace=trace,
        cost=costs[-1],
        iterations=count[-1],
        converged=converged,
        stationarity=1e-8 if converged else 0.2,
        message="too slow",
        point=point,
        loadings=point,
    )


@pytest.fixture
def comparison():
    return Comparison(
        {
            "best": [run([12, 3, 2], step) for step in (9.0, 1.0, 2.0)],
            "stuck": [run([12, 7, 4], axis=1)],
            "=slow": [run([12, 11], converged=False)],
        }
    )


def test_time_to_is_the_median_time_of_the_first_crossing(comparison):
    assert comparison.time_to(0.5) == {"best": 2, "stuck": 1, "=slow": np.inf}
    assert comparison.time_to(1e-8) == {"best": 4, "stuck": np.inf, "=slow": np.inf}
    assert set(comparison.time_to(1).values()) == {0}
    with pytest.raises(ValueError, match="gap=-8"):
        comparison.time_to(-8)


def test_table_tells_another_minimum_from_a_run_cut_short(comparison):
    lines = str(comparison).splitlines()
    assert " ".join(lines[1].split()) == "best 4.0000 s 4.0000 s 2 4 0e+00 1e-08 yes"
    assert " ".join(lines[3].split()) == "=slow never never 1 2 9e-01 2e-01 no"
    assert lines[-2:] == ["stuck: ended at a different minimum, of cost 4", "=slow: too slow"]


def test_plot_shows_the_median_repeat(comparison):
    seconds, gaps = comparison.plot(Figure().subplots()).lines[0].get_data()
    assert list(seconds) == [0, 2, 4] and list(gaps[:2]) == [1, 0.1]


def test_csv_has_every_iterate_and_keeps_labels_as_text(comparison, tmp_path):
    comparison.to_csv(tmp_path / "runs.csv")
    header, *rows = csv.reader((tmp_path / "runs.csv").read_text().splitlines())
    assert " ".join(header) == "method repeat iteration passes cpu_time wall_time cost gap"
    assert len(rows) == 9 + 3 + 2
    assert rows[7] == ["best", "2", "1", "2", "2.0", "3.0", "3.0", "0.1"]
    assert rows[-1][0] == "'=slow"


@pytest.mark.parametrize("level", [0.0, 5.0, -5.0])
def test_a_start_that_nothing_improves_has_no_gap(level):
    comparison = Comparison({"a": [run([level, level * (1 - 2e-16)])], "b": [run([level])]})
    assert comparison.time_to(1e-10) == {"a": 0, "b": 0}
    assert "different" not in str(comparison)
