"""`analyse`, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stiefel_spca.analysis.choices import category_names, checked_choices
from stiefel_spca.analysis.exports import write_filled, write_fit
from stiefel_spca.analysis.from_frame import sheet_of
from stiefel_spca.analysis.output import Output
from stiefel_spca.analysis.records import Findings, findings_of
from stiefel_spca.analysis.sheet import ASKED, LABEL, WEIGHTS, Sheet
from stiefel_spca.analysis.words import text_of
from stiefel_spca.checks import flag, share
from stiefel_spca.progress import stages
from stiefel_spca.results.labels import frame_of

if TYPE_CHECKING:
    from pandas import DataFrame

    from stiefel_spca.analysis.groups import Group
    from stiefel_spca.certificates import Certificate
    from stiefel_spca.results.outliers import OutlierCheck
    from stiefel_spca.results.result import Result

FILES = ["loadings.csv", "scores.csv", "outliers.csv", "variances.csv", "correlations.csv"]
FILES += ["axes.csv", "report.pdf", "model.npz"]
FILLED = "filled.csv"


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """What `analyse` returns. It prints as the text of ``stiefel-spca fit``.

    It holds the table, and is no stored format: keep its `result`, or the files of `write`.

    Attributes
    ----------
    result : Result
        It takes raw rows of the fitted columns, also after `log` and `snv`.
    outliers : OutlierCheck
        Of the table's own rows.
    axes : DataFrame
        The share of each column, fitted or set aside, that each component explains in the fitted
        rows: the squared correlation of numbers, and the correlation ratio η² of categories. Text
        with nearly a level for each row has no line.
    groups : list
        The separate groups. Each has `rows` as a mask, `is_left_out`, and `traits`: the variables
        that set it apart, each with its median in the group and in the rest.
    certificate : Certificate or None
        With ``certify=True``.

    Examples
    --------
    >>> import stiefel_spca as spca
    >>> X, _ = spca.spiked_data(100, 6, 2, seed=0)
    >>> X[:20, 0] += 50
    >>> (group,) = spca.analyse(X, 2).groups
    >>> int(group.rows.sum()), group.is_left_out, group.traits[0].name
    (20, True, 'column 1')
    """

    _found: Findings

    @property
    def result(self) -> Result:
        return self._found.fitted.result

    @property
    def outliers(self) -> OutlierCheck:
        return self._found.rows.check

    @property
    def axes(self) -> DataFrame:
        shares, keys = self._found.axes.shares, self._found.rows.table.keys
        return frame_of(np.array([*shares.values()]), [keys.get(name, name) for name in shares])

    @property
    def groups(self) -> list[Group]:
        return self._found.groups

    @property
    def certificate(self) -> Certificate | None:
        return self._found.fitted.certificate

    def write(self, folder: str | PathLike[str], *, overwrite: bool = False) -> list[Path]:
        """Write the files of ``stiefel-spca fit``, all or none, and return their paths.

        A file that was edited, or that no fit wrote, is replaced only with `overwrite`.
        """
        from stiefel_spca.analysis import pages

        found, table = self._found, self._found.rows.table
        has_fills = bool(table.holes[~table.is_empty].any() or found.corrupt.any())
        files = [*FILES, FILLED] if has_fills else FILES
        is_command = table.path is not None
        output = Output(Path(folder), "fit", files, flag(overwrite, "overwrite"), is_command)
        output.check(table.path)
        with output.drafts(table.path) as drafts:
            write_fit(drafts, found)
            if has_fills:
                write_filled(drafts / FILLED, found)
            self.result.save(drafts / "model.npz")
            title = f"Components of {table.path.name if table.path else 'the table'}"
            pages.write_report(drafts / "report.pdf", title, found)
        return [output.folder / name for name in files]

    def __repr__(self) -> str:
        return text_of(self._found)


def analyse(
    X: Any,
    k: int | None = None,
    *,
    label: Any = None,
    categories: Any = False,
    log: Any = (),
    snv: bool = False,
    nonzeros: Any = None,
    cells: bool = False,
    weights: Any = None,
    certify: bool = False,
    fit: str = "robust",
    inlier_fraction: float | None = None,
    scale: bool = True,
    rate: float = 0.025,
    ignore: Any = (),
    keep: Any = (),
    progress: bool = False,
) -> Analysis:
    """Analyse a whole table, as ``stiefel-spca fit`` does a file.

    It sets aside the columns that are no measurements, scales the others, fills their holes,
    screens the rows, chooses k and fits. It then flags the unusual rows, describes any separate
    groups, and relates each component to the columns that were set aside.

    Parameters
    ----------
    X : DataFrame or array
        Samples in rows. Text, dates, identifiers and counters of time are set aside.
    k : int, optional
        Number of components. By default those that stand out from noise, or 1 with a warning.
    label : column, optional
        It colours the maps, and is not fitted. None of its classes is left out wholesale.
    categories : bool or list of columns
        Fit these as categories, as in `geometric_pca`; with True, all that have up to 100 levels.
        They are always fitted if fewer than two columns of numbers vary.
    log : list of columns
        Replace them by their logarithms.
    snv : bool
        Centre and scale each row, after any logarithm, as is usual for spectra.
    nonzeros : int or list of int, optional
        The variables in each component: one count, or one for each, which also sets k.
    cells : bool
        Also find and replace single corrupt cells, as in `robust_pca`.
    weights : column or array of shape (n,), optional
        A weight for each row, as `sample_weight` in `geometric_pca`.
    certify : bool
        With `nonzeros`, spend up to ten seconds to prove how near the components are to the best.
    fit : str
        "robust", "geometric" for ordinary PCA, a loss such as "huber", or a model of
        `probabilistic_pca`.
    inlier_fraction : float, optional
        The least share of the rows to fit, from 0.5 to 1. By default 0.75, or as `label` needs.
    scale : bool
        False keeps the units of the numbers.
    rate : float
        The share of rows like the rest that may be flagged.
    ignore, keep : list of columns
        Those to leave out, and columns of numbers to fit that would be set aside, such as a year.
    progress : bool
        Show the stages.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> import pandas as pd, stiefel_spca as spca
    >>> X, truth = spca.spiked_data(200, 6, 2, seed=0)
    >>> frame = pd.DataFrame(X, columns=list("abcdef"))
    >>> frame["side"] = ["left" if x < 0 else "right" for x in X @ truth[:, 0]]
    >>> found = spca.analyse(frame, 2, label="side")
    >>> found.result.loadings.shape, bool(found.axes.loc["side"].sum() > 0.5)
    ((6, 2), True)
    """
    rate = share(rate, "rate")
    table = X
    if not isinstance(X, Sheet):
        asked = {ASKED: ignore, LABEL: [] if label is None else [label]}
        asked[WEIGHTS] = [weights] if np.isscalar(weights) else []
        table = sheet_of(X, asked, keep)
    table = table.with_categories(category_names(table, categories))
    choices = checked_choices(
        table,
        k,
        nonzeros=nonzeros,
        fit=fit,
        inlier_fraction=inlier_fraction,
        scale=scale,
        log=log,
        snv=snv,
        cells=cells,
        weights=weights,
        certify=certify,
    )
    with stages(4, progress) as begin:
        return Analysis(findings_of(table, choices, rate, begin))
