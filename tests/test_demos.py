"""Every demo runs with --quick, and its numbers show what the demo is there to show."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

DEMOS = Path(__file__).resolve().parents[1] / "demos"
SCRIPTS = sorted(path.stem for path in DEMOS.glob("[!_]*.py") if path.stem != "speed")
BENCHMARKS = sorted(path.stem for path in DEMOS.glob("benchmarks/[!_]*.py"))


@pytest.fixture
def run_quickly(tmp_path, monkeypatch):
    """Run a script, and return its tables by their names."""

    def run(script, *arguments):
        path = str(DEMOS / f"{script}.py")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [path, *arguments, "--quick", "--out", "out"])
        runpy.run_path(path, run_name="__main__")
        return {table.stem: pd.read_csv(table) for table in tmp_path.glob("out/*.csv")}

    return run


def complete(table):
    assert len(table) and np.isfinite(table.select_dtypes("number")).all(axis=None)
    return table


def check_afe_outliers(afe_outliers):
    rows = complete(afe_outliers).query("outliers > 0")
    afe = rows.groupby("method").afe.mean()
    assert afe["least squares"] < afe["robust_pca"] <= 1
    assert afe["robust_pca"] > afe["PCA of the inliers alone"] - 0.01


def check_afe_samples(afe_samples):
    afe = complete(afe_samples).groupby("n").afe.mean()
    assert 0.8 < afe[20] < afe[100] < 1


def check_breakdown(breakdown):
    angle = (
        complete(breakdown).query("kind == 'orthogonal' and share > 0").set_index("method").angle
    )
    assert angle["robust_pca"] < 25 and min(angle["PCA"], angle["Huber"]) > 80


def check_choosing(choosing):
    assert (complete(choosing).right == 1).all()


def check_colour_faces(colour_faces, colour_faces_settings):
    rates = complete(colour_faces).set_index(["protocol", "method"])
    best, chosen = rates.loc["best on the test set"], rates.loc["chosen on training images"]
    assert {"MPCA", "MSPCA", "G2DPCA", "2DQSPCA"} < set(best.index)
    assert (chosen <= best).all(axis=None)
    assert (best.clean > 1 / 3).all()  # there are three people
    clean = colour_faces_settings.query("condition == 'clean'").groupby("method").test.max()
    assert clean.to_dict() == best.clean.to_dict()


def check_colour_image(colour_image):
    psnr = complete(colour_image).set_index("nonzeros").psnr_db
    assert psnr[16] > psnr[4] > 15


def check_dictionary(dictionary):
    modulus = complete(dictionary).groupby("basis").mean_modulus.first()
    assert modulus["learnt"] < modulus["PCA"] and dictionary.psnr_db.max() > 30


def check_dirty_table(dirty_table):
    error = complete(dirty_table).set_index("method")
    assert error.missing.idxmin() == "robust to cells"
    assert error.corrupt["robust to cells"] < error.corrupt["least squares"] / 10


def check_fused(fused):
    totals = complete(fused).groupby("method").sum()
    plain, sparse = totals.loc["PCA"], totals.loc["sparse fused lasso"]
    assert plain.zeros == 0 < sparse.zeros and sparse.jumps < plain.jumps / 2
    assert 0.8 * plain.share_of_span < sparse.share_of_span < plain.share_of_span


def check_huber_curves(**tables):
    for table in tables.values():
        assert complete(table).groupby("method").gap.min().max() < 1e-6
        assert table.query("method == 'mm'").cost.diff().max() < 1e-12


def check_iteration_time(iteration_time):
    assert (complete(iteration_time) > 0).all(axis=None)


def check_khan(khan, khan_genes):
    variance = khan.set_index("method").adjusted_variance
    assert variance["PCA"] > variance["sparse"] > 0.2 and khan.accuracy.min() > 0.9
    for _, rows in complete(khan_genes).groupby("method"):
        U = rows.pivot(index="gene", columns="component", values="loading").fillna(0)
        np.testing.assert_allclose(U.T @ U, np.eye(4), atol=1e-10)


def check_modes(modes):
    U = complete(modes).to_numpy()
    np.testing.assert_allclose(U.T @ U, np.eye(4), atol=1e-10)
    assert 0.8 < np.mean(U == 0) < 0.86  # Wang and Yang (2025) have 0.83


def check_music(music):
    error = complete(music).groupby("method").error.max()
    assert max(error["Student"], error["robust_pca"]) < 2 < error["least squares"]


def check_outlier_map(outlier_map):
    found = complete(outlier_map).query("alcohol == 1").groupby("method").flagged.sum()
    assert found["least squares"] < found["robust_pca"] == 6


def check_own_solver(own_solver):
    cost = own_solver.pivot(index="instance", columns="method", values="cost")
    np.testing.assert_allclose(cost["mine"], cost["manpg-ada"], rtol=1e-5)


def check_stochastic(stochastic):
    run = stochastic.set_index("method")
    assert run.stationarity["mine (SVRG)"] < 1e-4 < run.stationarity["R-ProxSGD"]
    assert run.cost["R-ProxSPB"] == pytest.approx(run.cost["mine (SVRG)"])
    assert run.passes["R-ProxSGD"] == 30


def check_scale(scale, scale_rounds):
    assert (scale[["pass_seconds", "mib"]] > 0).all(axis=None)
    assert complete(scale_rounds).converged.all()
    costs = scale_rounds.groupby("penalty").cost
    np.testing.assert_allclose(costs.max(), costs.min(), rtol=1e-4)


def check_sparse_patches(sparse_patches):
    costs = complete(sparse_patches).groupby("method").cost
    assert len(costs) == 3 and np.ptp(costs.last()) < 1e-6 * costs.last().min()
    assert costs.get_group("mm").is_monotonic_decreasing


def check_stocks(stocks):
    pairs = complete(stocks).query("row != column")
    size = pairs.correlation.abs().groupby(pairs.method).mean()
    assert size.idxmax() == "raw" and size.max() < 1


def check_stream(stream):
    degrees = complete(stream).pivot(index="batch", columns="method", values="degrees")
    assert degrees["Stream(robust=True)"][[5, 12]].max() < 10 < 60 < degrees["Stream"][5]


def check_trex(trex_rates, trex_classes):
    for table in (trex_rates, trex_classes):
        rates = complete(table).groupby("method")[["fdr", "tpr"]].mean()
        assert rates.fdr["T-Rex"] < 0.5 < 0.9 < rates.fdr["PCA"] and rates.tpr["T-Rex"] > 0.9


def check_trex_control(trex_control):
    rates = complete(trex_control).set_index("case")
    assert rates.tpr["50×100, disjoint, 10 dB, PC1"] == 1
    assert rates.fdr["50×100, white noise, PC1"] == 0


def check_wine(wine):
    assert sorted(complete(wine).iloc[:, -1].value_counts()) == [48, 59, 71]


@pytest.mark.parametrize("script", SCRIPTS)
def test_demo(script, run_quickly, tmp_path):
    globals()[f"check_{script}"](**run_quickly(script))
    figures = [imread(path) for path in tmp_path.glob("out/*.png")]
    assert figures and all(np.ptp(figure[..., :3]) > 0.5 for figure in figures)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_speed_benchmark(name, run_quickly):
    if name == "device":
        pytest.importorskip("torch")
    values = run_quickly("speed", name)["speed"].value
    # A ratio is infinite where the rival never arrives, and a shortfall may be just below zero.
    assert values.notna().all() and (values > -1e-3).all() and np.isfinite(values).any()


def test_a_demo_runs_as_a_program_from_any_folder(tmp_path):
    command = [sys.executable, DEMOS / "colour_image.py", "--quick"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    check_colour_image(pd.read_csv(tmp_path / "results" / "colour_image.csv"))
