"""Opening a saved result."""

from os import PathLike
from pathlib import Path

from stiefel_spca.data import Layout
from stiefel_spca.data.holes.filler import Filler
from stiefel_spca.data.images import ImageLayout
from stiefel_spca.diagnostics.limits import OutlierLimits
from stiefel_spca.results.archive import read_archive
from stiefel_spca.results.result import Result, Status, Trace
from stiefel_spca.selection.trex.pca import TRexResult
from stiefel_spca.selection.trex.selector import Selection

# All that a file may ask to be built. The names are part of the format.
_CLASSES = (
    Result,
    TRexResult,
    Status,
    Trace,
    Layout,
    ImageLayout,
    Filler,
    OutlierLimits,
    Selection,
)


def load(path: str | PathLike[str]) -> Result:
    """Open a result that `Result.save` or ``stiefel-spca fit`` wrote.

    Nothing is unpickled, so the file cannot run code. Later releases open it too.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Result
        Equal in every field to the one that was saved.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(50, 8, 2, seed=0)
    >>> spca.solve(spca.geometric_pca(X, 2)).save("model.npz")
    >>> spca.load("model.npz").transform(X).shape
    (50, 2)
    """
    result = read_archive(Path(path), {kind.__name__: kind for kind in _CLASSES})
    if not isinstance(result, Result):
        raise ValueError(f"{path} holds no result; pass a file from result.save")
    return result
