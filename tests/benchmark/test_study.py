"""`study` on problems whose minima are known, with methods that jump straight to a given point."""

import csv
import json
import pickle
import shutil
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import stiefel_spca as spca
from stiefel_spca.benchmark.ranking import _thinned
from stiefel_spca.data.threads import blas_threads

STORED = Path(__file__).parents[1] / "release" / "v2"
SMALL = {"p": [12, 16], "k": 2, "weight": 0.5}
CALLS, FUSE = [], []


def corners(size, seed):
    """Each axis j is a local minimum, of cost 10 + size·(j + 1) + a shift that the seed sets."""
    H = np.diag(size * np.arange(1.0, 4) + seed % 5)
    return spca.quadratic_problem(H, 1, penalty=spca.L1(10))


def jump(problem, start, axis=0):
    CALLS.append(start)
    yield np.eye(3)[:, [axis]]


def idle(problem, start):
    yield start


def explode(problem, start):
    yield start
    yield start * np.inf


def crash(problem, start):
    yield start
    raise RuntimeError("on\nfire")


def interrupted(problem, start):
    if FUSE and len(CALLS) >= FUSE[0]:
        raise KeyboardInterrupt
    yield from jump(problem, start)


METHODS = {"best": jump, "other": (jump, {"axis": 1}), "idle": idle, "inf": explode, "=x": crash}


@pytest.fixture(autouse=True)
def forget():
    CALLS.clear(), FUSE.clear()


@pytest.fixture(scope="module")
def found():
    return spca.study(corners, {"size": [0.5, 1]}, METHODS, instances=3, start="random")


def rows_of(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def untimed(study):
    return [(r["p"], r["seed"], r["method"], r["cost"], r["iterations"]) for r in study.records]


def test_every_kind_of_ending_is_counted_and_the_rest_go_on(found):
    assert len(found.records) == 2 * 3 * 5
    outcomes = [record["outcome"] for record in found.records]
    assert outcomes == 6 * ["converged", "other-minimum", "unfinished", "diverged", "failed"]
    best, other, *_, failed = found.records[:5]
    assert best["cost"] == pytest.approx(10.5 + best["seed"] % 5)
    assert (best["gap"], best["distance"], other["distance"]) == (0, 0, 2)
    assert (best["sparsity"], best["feasibility"], best["iterations"]) == (2 / 3, 0, 1)
    assert failed["message"] == "raised RuntimeError: on fire" and np.isnan(failed["cost"])
    assert "=x: 6 failed; the first: raised RuntimeError: on fire" in str(found)


def test_methods_share_a_start_and_instances_do_not():
    run = partial(spca.study, corners, {"size": 1}, {"a": jump, "b": jump}, start="random")
    seeds = [record["seed"] for record in run(instances=3).records]
    assert len(CALLS) == 12 and len({start.tobytes() for start in CALLS}) == 3
    assert all(np.array_equal(start, CALLS[0]) for start in CALLS[:4])
    assert [record["seed"] for record in run(instances=2).records] == seeds[:4]
    assert not {record["seed"] for record in run(instances=3, seed=1).records} & set(seeds)


def test_the_csv_files_hold_the_moments_and_the_records(found, tmp_path):
    found.to_csv(tmp_path / "table.csv")
    rows = rows_of(tmp_path / "table.csv")
    costs = [11 + record["seed"] % 5 for record in found.records[:15:5]]
    assert np.std(costs) > 0
    assert (rows[1]["size"], rows[1]["method"], rows[1]["other_minimum"]) == ("0.5", "other", "3")
    assert float(rows[1]["cost"]) == pytest.approx(np.mean(costs))
    assert float(rows[1]["cost_sd"]) == pytest.approx(np.std(costs, ddof=1))
    assert (rows[3]["cost"], rows[3]["diverged"], rows[4]["method"]) == ("nan", "3", "'=x")
    found.to_csv(tmp_path / "runs.csv", runs=True)
    written = [float(row["cost"]) for row in rows_of(tmp_path / "runs.csv")]
    assert_allclose(written, [record["cost"] for record in found.records], rtol=0)


LABELS = [r"\input{x}", "50% & #1_a^b~$", "[x]", "*", "a--b <c|d>", "ρ=Δ² ℓ₁ é ą 方", "{", "a\n\nb"]


@pytest.fixture(scope="module")
def awkward():
    def build(seed, **_):
        return corners(1, seed)

    grid = {"a_b%": [r"$\x{", spca.L1(0.1)]}
    return spca.study(build, grid, dict.fromkeys(LABELS, jump) | {"_x": crash}, instances=2)


def test_labels_stay_text_in_latex_and_figures(awkward):
    source = awkward.to_latex()
    assert r"\textbackslash{}input\{x\} &" in source and r"50\% \& \#1\_a" in source
    assert r"$\rho$=$\Delta$2 $\ell$1 \'{e} U+0105 U+65B9 &" in source
    for draw in (awkward.plot_profile, partial(awkward.plot, setting=awkward.settings[0])):
        ax = draw(ax=Figure().subplots())
        assert [text.get_text() for text in ax.get_legend().get_texts()] == [*LABELS, "_x"]
    assert not ax.title.get_parse_math()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_table_compiles_with_booktabs_alone(awkward, found, tmp_path):
    awkward.to_latex(tmp_path / "table.tex")
    body = rf"\input{{table}}\par {found.to_latex(measures=['cost'])}"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60)
    assert finished.returncode == 0, finished.stdout[-1000:]


def with_times(study, times):
    """The study as if its runs had fallen to a gap of 1e-6 at these times; None for never."""
    curves = [([0, t or 1], [1, 1e-6 if t else 0.5]) for t in times]
    study._runs = [
        run._replace(seconds=np.array(seconds, float), gaps=np.array(gaps))
        for run, (seconds, gaps) in zip(study._runs, curves, strict=True)
    ]
    return study


def height(line, x):
    xs, ys = line.get_data()
    return ys[np.searchsorted(xs, x, side="right") - 1]


@pytest.mark.filterwarnings("ignore:.*stopped by tol")
def test_profiles_and_quartiles_by_hand():
    study = spca.study(corners, {"size": 1}, {"a": jump, "b": jump}, instances=5)
    study = with_times(study, [1, 2, 8, 2, 3, None, None, None, 5, 5])
    a, b = study.plot_profile(ax=Figure().subplots()).lines
    assert [height(a, tau) for tau in (1, 3.99, 4, 5.9)] == [0.6, 0.6, 0.8, 0.8]
    assert [height(b, tau) for tau in (1, 1.99, 2, 5.9)] == [0.4, 0.4, 0.6, 0.6]
    assert not study.plot_profile(1e-7, Figure().subplots()).lines[0].get_ydata().any()
    assert study.plot_profile(1, Figure().subplots()).lines[0].get_ydata().all()

    ax = study.plot(Figure().subplots())
    assert_allclose([height(ax.lines[0], t) for t in (0.9, 4, 5.5)], [1, 0.5, 1e-6])
    band = ax.collections[0].get_paths()[0]
    assert band.contains_point((4, 1e-3)) and not band.contains_point((2, 1e-3))
    assert band.contains_point((7, 1e-3)) and not band.contains_point((9, 1e-3))


@given(st.integers(0, 10**6))
def test_a_thinned_curve_is_late_by_at_most_one_percent(seed):
    rng = np.random.default_rng(seed)
    seconds, costs = (
        np.r_[0, rng.exponential(1e-4, 3000).cumsum()],
        rng.normal(-0.3, 1, 3001).cumsum(),
    )
    curve = _thinned(seconds, costs[:, None])
    assert len(curve) < 600 and curve[-1, 1] == costs.min()
    for level in rng.choice(costs, 20):
        exact, kept = seconds[costs <= level][0], curve[curve[:, 1] <= level][0, 0]
        assert exact <= kept <= 1.0101 * exact


def test_the_budget_ends_a_run():
    def busy(problem, start):
        while True:
            sum(range(20_000))
            yield start

    study = spca.study(corners, {"size": 1}, busy, instances=1, max_cpu_seconds=0.02)
    (record,) = study.records
    assert "busy & -- & 0 & 1" in study.to_latex(measures="cpu_time")
    assert record["outcome"] == "unfinished" and 0.02 <= record["cpu_time"] < 0.2


def test_it_resumes_where_it_was_interrupted_and_can_grow(tmp_path):
    run = partial(spca.study, corners, start="random", out=tmp_path, reuse=True)
    FUSE.append(6)  # each run calls its method twice, the first time to warm up
    with pytest.raises(KeyboardInterrupt):
        run({"size": [1, 2]}, [jump, interrupted], instances=2)
    FUSE.clear()
    whole = run({"size": [1, 2]}, [jump, interrupted], instances=2)
    assert len(CALLS) == 2 * 8
    assert (
        run({"size": np.array([1, 2])}, [jump, interrupted], instances=2).records == whole.records
    )
    assert len(CALLS) == 2 * 8

    methods = {"jump": jump, "interrupted": (jump, {"axis": 2})}
    grown = run({"size": [2, 3]}, methods, instances=2, reuse=["jump"])
    assert len(CALLS) == 2 * 14 and grown.records[0] == whole.records[4]
    assert grown.records[1]["outcome"] == "other-minimum"
    machine = json.loads((tmp_path / "study.json").read_text())["machine"]
    assert machine["numpy"] == np.__version__ and machine["stiefel_spca"] == spca.__version__
    assert grown.machines == [machine | {"threads": 1}]


def test_an_edited_method_and_a_damaged_file_are_run_again(tmp_path):
    run = partial(spca.study, corners, {"size": 1}, instances=1, out=tmp_path)
    first = run({"mine": lambda *_: iter([np.eye(3)[:, [0]]])}).records[0]
    (path,) = (tmp_path / "runs").iterdir()
    edited = run({"mine": lambda *_: iter([np.eye(3)[:, [2]]])}).records[0]
    assert edited["cost"] == pytest.approx(first["cost"] + 2)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.warns(UserWarning, match="damaged"):
        again = run({"mine": lambda *_: iter([np.eye(3)[:, [0]]])}, reuse=True).records[0]
    assert again["cost"] == first["cost"]


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"start": "random"},
        {"max_cpu_seconds": 3},
        {"tol": 1e-3},
        {"build": lambda size, seed: corners(2 * size, seed)},
    ],
)
def test_a_folder_of_other_conditions_is_refused(tmp_path, change):
    arguments = {"build": corners, "grid": {"size": 1}, "methods": jump, "instances": 1}
    spca.study(**arguments, out=tmp_path)
    with pytest.raises(ValueError, match=f"another {next(iter(change))}"):
        spca.study(**arguments | change, out=tmp_path)


@pytest.mark.parametrize("source", ["pandas", "polars", "closure", "file"])
def test_changed_data_is_refused(tmp_path, source):
    def run(X):
        np.save(tmp_path / "X.npy", X)
        if source == "file":
            build = lambda seed: spca.geometric_pca(np.load(tmp_path / "X.npy"), 1)  # noqa: E731
        elif source == "closure":
            build = lambda seed: spca.geometric_pca(X, 1)  # noqa: E731
        else:
            frame = pytest.importorskip(source).DataFrame(X)
            build = partial(lambda data, seed: spca.geometric_pca(data, 1), frame)
        return spca.study(build, [{}], "mm", instances=1, out=tmp_path / "out")

    X = np.random.default_rng(0).standard_normal((200, 3))
    run(X)
    assert "Reused 1 of 1" in str(run(X.copy()))
    X[100, 1] += 1e-3
    with pytest.raises(ValueError, match="another build"):
        run(X)


def test_damage_anywhere_in_a_run_never_changes_the_result(tmp_path):
    run = partial(spca.study, corners, {"size": 1}, jump, instances=1, out=tmp_path, reuse=True)
    cost = run().records[0]["cost"]
    (path,) = (tmp_path / "runs").iterdir()
    whole = path.read_bytes()
    with pytest.warns(UserWarning, match="damaged"):
        for at in range(8, len(whole), 50):
            path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
            assert run().records[0]["cost"] == cost


def test_excess_relative_gap_and_time_to_a_gap(found):
    best, other = found.scored(gap=0.01, relative_to="best").records[:2]
    assert (best["excess"], other["excess"]) == (0, pytest.approx(0.5))
    assert other["gap"] == pytest.approx(0.5 / best["cost"])
    assert (best["time_to_gap"], other["time_to_gap"]) == (best["cpu_time"], np.inf)
    loose = found.scored(gap=0.05, relative_to="best")
    assert loose.records[1]["time_to_gap"] == other["cpu_time"]
    assert loose.scored().records[1] == found.records[1]
    assert r"other & $5.0\mathrm{e}{-1}" in found.to_latex(measures="excess")
    with pytest.raises(ValueError, match="relative_to='end'"):
        found.scored(relative_to="end")


def test_it_keeps_the_instances_on_which_the_methods_meet(found):
    def lucky(problem, start):
        yield np.eye(3)[:, [int(start[0, 0] < 0)]]

    study = spca.study(corners, {"size": 1}, [jump, lucky], instances=8, start="random")
    expected = [i for i, start in enumerate(CALLS[::2]) if start[0, 0] > 0]
    met = study.scored(same_minimum=True)
    assert [record["instance"] for record in met.records[::2]] == expected
    assert 0 < len(expected) < 8 and f"Kept the {len(expected)} of 8" in str(met)
    assert [line.get_ydata()[-1] for line in met.plot_profile(ax=Figure().subplots()).lines] == [
        1,
        1,
    ]
    with pytest.raises(ValueError, match="meet on none"):
        found.scored(same_minimum=True)


def test_a_higher_minimum_in_the_same_span_is_another_minimum():
    """Both bases are stationary and span one plane, but their ℓ₁ norms differ."""

    def build(seed):
        return spca.geometric_pca(np.diag([3.0, 3, 1]), 2, penalty=spca.L1(0.01), center=False)

    def turned(problem, start, angle):
        c, s = np.cos(angle), np.sin(angle)
        yield np.array([[c, -s], [s, c], [0, 0]])

    methods = {"axes": (turned, {"angle": 0}), "diagonals": (turned, {"angle": np.pi / 4})}
    axes, diagonals = spca.study(build, [{}], methods, instances=1, start="random").records
    assert diagonals["distance"] < 1e-6
    assert (axes["outcome"], diagonals["outcome"]) == ("converged", "other-minimum")


def test_a_looser_tolerance_is_shown_and_explains_a_late_run():
    methods = {"loose": ("slpg", {"tol": 1e-2}), "slpg": "slpg"}
    study = spca.study(
        spca.random_sparse_pca, {"p": 60, "k": 3, "weight": 0.5}, methods, instances=1
    )
    assert study.records[0]["outcome"] == "converged" and "loose ran with tol = 0.01" in str(study)
    with pytest.warns(UserWarning, match="stopped by tol above the gap of 1e-12"):
        study.plot_profile(1e-12, Figure().subplots())


def test_times_survive_a_coarse_cpu_clock(monkeypatch):
    fine = time.process_time
    monkeypatch.setattr(time, "process_time", lambda: fine() // 0.015625 * 0.015625)
    study = spca.study(corners, {"size": 1}, jump, instances=3)
    assert all(0 < record["cpu_time"] != 0.015625 for record in study.records)
    comparison = spca.compare(corners(1, 0), jump, start="random")
    assert comparison.time_to(1e-8)["jump"] > 0
    assert "clock wall" in str(study) and "wall times" in str(comparison)


def test_a_stored_folder_resumes_and_a_stored_study_opens(tmp_path):
    shutil.copytree(STORED / "study", tmp_path / "out")
    grid, methods = SMALL | {"p": 12}, {"=a": "slpg", "b": ("radmm", {"max_iterations": 3})}
    resumed = spca.study(
        spca.random_sparse_pca, grid, methods, instances=2, out=tmp_path / "out", reuse=True
    )
    for study in (resumed, pickle.loads((STORED / "objects.pickle").read_bytes())["study"]):
        study.to_csv(tmp_path / "table.csv")
        study.to_csv(tmp_path / "runs.csv", runs=True)
        for name, old in (("table.csv", "study.csv"), ("runs.csv", "study-runs.csv")):
            for row, released in zip(rows_of(tmp_path / name), rows_of(STORED / old), strict=True):
                assert released.items() <= row.items()
        assert "|f*|" in str(study.scored(relative_to="best"))
        assert len(study.plot(Figure().subplots()).lines) == 2


@pytest.mark.parametrize("kind", ["threads", "processes", "dask"])
def test_any_executor_gives_the_same_records(kind, request, tmp_path):
    if kind == "dask":
        client = pytest.importorskip("distributed").Client(
            processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None
        )
        request.addfinalizer(client.close)
    pools = {
        "threads": lambda: ThreadPoolExecutor(3),
        "processes": lambda: ProcessPoolExecutor(1, get_context("spawn")),
        "dask": lambda: client.get_executor(),
    }
    run = partial(spca.study, spca.random_sparse_pca, SMALL, ["slpg", "soc"], instances=2, tol=1e-2)
    with pools[kind]() as executor, threadpool_limits(2):
        spread = run(executor=executor, out=tmp_path)
        assert blas_threads() == 2
    assert untimed(spread) == untimed(run())
    assert [machine["threads"] for machine in spread.machines] == [1]
    assert len(list((tmp_path / "runs").iterdir())) == 8


def test_a_thread_is_not_charged_for_the_work_of_others():
    def waits(problem, start):
        other = threading.Thread(target=lambda: sum(range(3_000_000)))
        began = time.process_time()
        other.start(), other.join()
        CALLS.append(time.process_time() - began)
        yield start

    with ThreadPoolExecutor(1) as executor:
        study = spca.study(corners, {"size": 1}, waits, instances=1, executor=executor)
    assert study.records[0]["cpu_time"] < CALLS[-1] / 2


def test_a_grid_of_penalties_where_a_method_suits_only_some(field):
    def build(penalty, seed):
        X = spca.spiked_data(30, 6, 2, nonzeros=2, field=field, seed=seed)[0]
        return spca.geometric_pca(X, 2, penalty=penalty)

    grid = [{"penalty": spca.L1(1)}, {"penalty": spca.Cardinality(2)}]
    study = spca.study(build, grid, ["auto", "manpg-ada"], instances=1, tol=1e-4)
    assert [record["outcome"] for record in study.records] == 3 * ["converged"] + ["failed"]
    assert study.records[2]["sparsity"] == pytest.approx(2 / 3)
    assert max(record["distance"] for record in study.records[:3]) < 1e-4
    assert "penalty = L1(weight=1.0" in str(study) and "ranked by adjusted variance" in str(study)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"build": corners(1, 0)}, "use compare"),
        ({"build": lambda size, seed: size}, "return a Problem"),
        ({"grid": {"size": []}}, "no settings"),
        ({"grid": [1, 2]}, "list of dicts"),
        ({"grid": {"size": [1, 1]}}, "size = 1 twice"),
        ({"grid": {"seed": [1, 2]}}, "draws the seeds"),
        ({"grid": {"cost": 1}}, "rename"),
        ({"methods": ["simplex"]}, "unknown"),
        ({"methods": [("soc", {"bta": 1})]}, "no option bta"),
        ({"methods": None}, "methods is None"),
        ({"instances": 0}, "instances=0"),
        ({"max_cpu_seconds": np.nan}, "max_cpu_seconds=nan"),
        ({"seed": -1}, "seed=-1"),
        ({"start": "warm"}, "start='warm'"),
        ({"executor": 4}, "get_executor"),
        ({"reuse": ["jmp"]}, "reuse names 'jmp'"),
        ({"reuse": 1.5}, "reuse=1.5"),
        ({"reuse": True}, "reuse needs stored runs"),
        ({"out": __file__}, "is a file"),
    ],
)
def test_refuses_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        spca.study(**{"build": corners, "grid": {"size": 1}, "methods": jump} | arguments)
    assert CALLS == []
