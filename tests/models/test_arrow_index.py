"""The index that a table of Arrow brings along from pandas."""

import numpy as np
import pytest

import stiefel_spca as spca

X = np.random.default_rng(0).normal(size=(60, 4)) + 3


@pytest.mark.parametrize("name", [None, "patient"])
def test_the_index_of_pandas_is_no_variable_of_an_arrow_table(name):
    pd, pa = map(pytest.importorskip, ("pandas", "pyarrow"))
    frame = pd.DataFrame(X, columns=list("abcd")).rename_axis(name)
    table = pa.table(frame[frame.a > 2.5])
    with pytest.raises(ValueError, match="index of a pandas frame; drop it"):
        spca.geometric_pca(table, 1)
    assert spca.geometric_pca(table.select(list("abcd")), 1).p == 4
    assert spca.geometric_pca(pa.table(frame), 1).p == 4
    assert len(spca.analyse(table, 1).result.loadings) == 4
