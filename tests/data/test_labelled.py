"""Real pandas, Arrow, AnnData and xarray objects give the result of their numbers and labels."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_matrix

import stiefel_spca as spca

anndata, pa, pd, xarray = map(pytest.importorskip, ("anndata", "pyarrow", "pandas", "xarray"))

X = spca.spiked_data(40, 5, 2, seed=0)[0]
NAMES, ROWS = list("abcde"), [f"r{i}" for i in range(40)]
FRAME = pd.DataFrame(X, ROWS, NAMES)
WEIGHTS = np.arange(40.0)


def fit(X, **options):
    return spca.solve(spca.geometric_pca(X, 2, **options))


def cells(frame, stored=np.array):
    return anndata.AnnData(stored(frame.to_numpy()), frame[[]], pd.DataFrame(index=frame.columns))


LABELLED = {
    "pandas": lambda frame: frame,
    "AnnData": cells,
    "sparse AnnData": lambda frame: cells(frame, csr_matrix),
    "DataArray": xarray.DataArray,
    "chunked DataArray": lambda frame: xarray.DataArray(frame).chunk({"dim_0": 20}),
}
NAMED = LABELLED | {
    "Arrow table": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "record batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
}


@pytest.mark.parametrize("kind", NAMED)
def test_columns_are_matched_by_name(kind):
    result = fit(NAMED[kind](FRAME))
    assert result.feature_names == NAMES
    scores = result.transform(NAMED[kind](FRAME[NAMES[::-1]]))
    np.testing.assert_allclose(scores, fit(X).transform(X), atol=1e-6)


@pytest.mark.parametrize("kind", LABELLED)
def test_rows_keep_their_labels_and_weights_follow_them(kind):
    table, weights = LABELLED[kind](FRAME), pd.Series(WEIGHTS, ROWS)[::-1]
    result = fit(table, sample_weight=weights)
    np.testing.assert_allclose(result.center, np.average(X, axis=0, weights=WEIGHTS))
    assert list(result.scores_frame(table).index) == list(result.outliers(table).labels) == ROWS
    with pytest.raises(ValueError, match="index of sample_weight differs"):
        fit(table, sample_weight=weights.rename({"r3": "other"}))


@pytest.mark.parametrize(
    ("rows", "labels", "order"),
    [
        (range(40), range(39, -1, -1), slice(None, None, -1)),
        (range(39, -1, -1), range(40), slice(None, None, -1)),
        (range(1981, 2021), range(2020, 1980, -1), slice(None, None, -1)),
        (range(1981, 2021), range(40), slice(None)),
        ([*range(20), *range(20)], range(40), slice(None)),
    ],
)
def test_weights_are_aligned_to_a_range_index(rows, labels, order):
    result = fit(pd.DataFrame(X, rows), sample_weight=pd.Series(WEIGHTS, labels))
    np.testing.assert_allclose(result.center, np.average(X, axis=0, weights=WEIGHTS[order]))


@pytest.mark.parametrize("index", [range(1981, 2021), range(0, 80, 2), range(40)])
def test_only_the_default_index_is_no_label(index):
    labels = fit(X).outliers(pd.DataFrame(X, index)).labels
    assert labels is None if index == range(40) else list(labels) == list(index)


def test_an_anndata_on_disk_is_read_and_one_without_a_matrix_is_named(tmp_path):
    cells(FRAME, csr_matrix).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert fit(backed).cost == pytest.approx(fit(X).cost)
    backed.file.close()
    with pytest.raises(ValueError, match=r"AnnData without .* \['counts'\]"):
        fit(anndata.AnnData(shape=X.shape, layers={"counts": X}))


def test_a_dataset_names_a_cure_that_works():
    dataset = FRAME.to_xarray()
    with pytest.raises(ValueError, match=r"X.to_dataarray\(\).T"):
        fit(dataset)
    assert fit(dataset.to_dataarray().T).feature_names == NAMES


def test_the_annotations_of_rows_colour_the_scores():
    kinds, annotated = ["u", "v"] * 20, cells(FRAME)
    annotated.obs["kind"] = kinds
    for table in (annotated, xarray.DataArray(FRAME).assign_coords(kind=("dim_0", kinds))):
        ax = fit(FRAME).plot_scores(table, "kind")
        np.testing.assert_allclose(ax.lines[1].get_xydata(), fit(X).transform(X)[1::2])
        ax.figure.clear()


@pytest.mark.parametrize("build", [pa.table, pa.record_batch])
def test_a_null_in_an_arrow_dictionary_is_missing(build):
    dose = pa.array([10.0, None, 30.0, 20.0] * 10).dictionary_encode()
    with pytest.raises(ValueError, match=r"missing value\) at row 1, column 5 \('dose'\)"):
        fit(build([*X.T, dose], names=[*NAMES, "dose"]))
    with pytest.raises(ValueError, match="sample_weight holds NaN"):
        fit(X, sample_weight=dose)


def test_dates_in_a_record_batch_are_named():
    days = pa.array(np.arange(40).astype("datetime64[D]"))
    with pytest.raises(ValueError, match="column 'day' of X holds dates"):
        fit(pa.record_batch([*X.T, days], names=[*NAMES, "day"]))


@pytest.mark.parametrize("kind", ["pandas", "Arrow"])
def test_rows_can_be_drawn_from_a_table_whose_names_repeat(kind):
    def build(rows):
        return spca.geometric_pca(rows, 1, penalty=spca.Cardinality(2))

    names = list("aacde")
    table = pd.DataFrame(X, columns=names) if kind == "pandas" else pa.table([*X.T], names=names)
    found, expected = (spca.stability(build, each, resamples=2) for each in (table, X))
    np.testing.assert_array_equal(found.frequencies, expected.frequencies)


def test_an_estimator_scores_by_label_and_fits_nulls():
    StiefelPCA = pytest.importorskip("stiefel_spca.estimators").StiefelPCA
    model = StiefelPCA(2).fit(xarray.DataArray(FRAME))
    expected = np.average(-(model.result_.distances(X) ** 2), weights=WEIGHTS)
    weights = pd.Series(WEIGHTS, ROWS)[::-1]
    assert model.score(cells(FRAME), sample_weight=weights) == pytest.approx(expected)
    holed, rows = X.copy(), X.tolist()
    holed[3, 2], rows[3][2] = np.nan, None
    objects = np.where(np.isnan(holed), np.array(pd.NA), X)
    means = [StiefelPCA(2, missing="fit").fit(each).mean_ for each in (holed, rows, objects)]
    np.testing.assert_allclose(means[1:], [means[0]] * 2)


def test_an_array_of_dasks_query_planner_is_fitted_or_its_cure_is_named():
    """The planner is chosen when Dask is imported, and so needs a process of its own."""
    script = """
import dask; dask.config.set({"array.query-planning": True})
import dask.array, stiefel_spca as spca
spca.geometric_pca(dask.array.from_array(spca.spiked_data(40, 5, 2)[0], chunks=(20, -1)), 2)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if "No module named 'dask_expr'" in done.stderr:
        pytest.skip("this version of Dask keeps its query planner in a package of its own")
    assert done.returncode == 0 or "set array.query-planning to False" in done.stderr
