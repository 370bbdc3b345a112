"""Opening a saved result."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.pretreatment import Pretreatment
from stiefel_spca.results import migration
from stiefel_spca.results.archive import read_archive
from stiefel_spca.results.images import ImageSubspace
from stiefel_spca.results.result import Result, Status, Trace
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.robust.cells import CellDetector
from stiefel_spca.robust.imputation import FactorModel
from stiefel_spca.robust.limits import TailLimits
from stiefel_spca.selection.trex.pca import TRexResult
from stiefel_spca.selection.trex.selector import Selection


def _result(kind: type[Result], **parts: Any) -> Result:
    private = {f"_{name}": parts.pop(name) for name in ("subspace", "status") if name in parts}
    return kind(**migration.upgraded(parts | private))


# All that a file may ask to be built. The last line is for the first format alone.
_CLASSES = {
    **{kind.__name__: partial(_result, kind) for kind in (Result, TRexResult)},
    **{kind.__name__: kind for kind in (Status, Trace, Selection, Subspace, ImageSubspace)},
    **{kind.__name__: kind for kind in (Transform, Pretreatment, FactorModel, CellDetector)},
    **{kind.__name__: kind for kind in (TailLimits, migration.OutlierLimits)},
    **{name: getattr(migration, name) for name in ("Layout", "ImageLayout", "Filler")},
}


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
    result = read_archive(Path(path), _CLASSES)
    if not isinstance(result, Result):
        raise ValueError(f"{path} holds no result; pass a file from result.save")
    return result
