"""Opening a saved result."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from stiefel_spca.preparation import Transform
from stiefel_spca.preparation.coding import Coding
from stiefel_spca.preparation.mixed import MixedTransform
from stiefel_spca.preparation.normal_law import NormalLaw
from stiefel_spca.preparation.recoding import Logarithm, StandardNormalVariate
from stiefel_spca.results import earlier_releases
from stiefel_spca.results.images import ImageSubspace
from stiefel_spca.results.mixed_subspace import MixedSubspace
from stiefel_spca.results.npz_format import read_archive
from stiefel_spca.results.result import Result, Status, Trace
from stiefel_spca.results.subspace import Subspace
from stiefel_spca.robust.cells import CellDetector
from stiefel_spca.robust.imputation import FactorModel
from stiefel_spca.robust.kinds import Kinds
from stiefel_spca.robust.limits import TailLimits
from stiefel_spca.robust.screening import Screen
from stiefel_spca.selection.trex.pca import TRexResult
from stiefel_spca.selection.trex.selector import Selection
from stiefel_spca.stored import renamed


def _result(kind: type[Result], **parts: Any) -> Result:
    private = {f"_{name}": parts.pop(name) for name in ("subspace", "status") if name in parts}
    return kind(**earlier_releases.upgraded(parts | private))


def _transform(**parts: Any) -> Transform:
    return Transform(**renamed("Transform", parts))


_OF_EARLIER_FORMATS = ("Layout", "ImageLayout", "Filler", "OutlierLimits", "Pretreatment")

# All that a file may ask to be built.
_CLASSES = {
    **{kind.__name__: partial(_result, kind) for kind in (Result, TRexResult)},
    **{kind.__name__: kind for kind in (Status, Trace, Selection, Subspace, ImageSubspace)},
    **{kind.__name__: kind for kind in (Logarithm, StandardNormalVariate, Kinds, Screen)},
    **{kind.__name__: kind for kind in (FactorModel, CellDetector, TailLimits)},
    **{kind.__name__: kind for kind in (MixedSubspace, MixedTransform, Coding, NormalLaw)},
    **{name: getattr(earlier_releases, name) for name in _OF_EARLIER_FORMATS},
    "Transform": _transform,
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
