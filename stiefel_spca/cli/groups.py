"""Which groups of rows `fit` leaves out and which it keeps, and what it says of them."""

import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np

import stiefel_spca as spca
from stiefel_spca.algebra import Array
from stiefel_spca.cli.rows import colouring_of
from stiefel_spca.cli.tables import Sheet
from stiefel_spca.data.storage.reading import read_rows
from stiefel_spca.data.subsample import subsample
from stiefel_spca.results.summary import keeping_fraction

_FRACTION = 0.75  # as in ROBPCA (Hubert, Rousseeuw and Vanden Branden, 2005)
_SAMPLED = 2000  # rows that show a large group as well as all would
_MOSTLY = 0.8  # of a group, for it to be named after a class


class Screening:
    """The screening of a table's rows, at the `asked` inlier fraction or else the usual one."""

    def __init__(self, table: Sheet, asked: float | None, scale: bool) -> None:
        self.table, self.scale, self.fraction = table, scale, asked or _FRACTION
        self.most = 1 - self.fraction  # the share of the rows that may be taken for outliers
        self.classes, self.column, self.protects = np.full(len(table.lines), None), "", False
        if (colouring := colouring_of(table)) is not None and not colouring.is_a_quantity:
            self.classes[:], self.column = colouring.values, colouring.name or ""
            self.protects = asked is None and table.aside[self.column].reason == "the label"
        self.spared: list[object] = []  # the classes for which the fraction was raised
        self.larger: list[str] = []  # a sentence on each group that is too large to leave out

    @property
    def fits_a_minority(self) -> bool:
        """Whether the fit has rows that a screening for the majority leaves out."""
        return bool(self.spared or self.larger)

    def fitted(self, fit: Callable[..., spca.Result]) -> spca.Result:
        """The result of `fit`, at a fraction that leaves out no class of --label wholesale."""
        while True:
            result = fit(inlier_fraction=self.fraction)
            out = result.parameters["groups"] != 0
            sizes = Counter(self.classes[: len(out) * self.protects].tolist())
            lost = [
                name
                for name, count in Counter(self.classes[out].tolist()).items()
                if name is not None and (5 if name in self.spared else 2) * count > sizes[name] > 1
            ]
            if not lost or self.fraction == 1:
                break
            self.spared += [name for name in lost if name not in self.spared]
            self.fraction = float(np.ceil(50 + 50 * self.fraction)) / 100  # halfway to all
        self.larger = self._larger_groups(result, out) if self.fraction > 0.5 else []
        return result

    def account(self, result: spca.Result) -> list[str]:
        """Sentences on the groups and the single rows, each with the option that overrules it."""
        groups = result.parameters["groups"]
        n, said = len(groups), []
        for rows in (groups == j + 1 for j in range(groups.max())):
            keeping = max(keeping_fraction(rows.sum(), n), self.fraction)
            said.append(
                f"{rows.sum():,} rows form a separate group, and were left out{self._of(rows)} "
                f"(--inlier-fraction {keeping:g} would keep them)."
            )
        if single := np.sum(groups < 0):
            rows = "1 outlying row was" if single == 1 else f"{single:,} outlying rows were"
            said.append(f"{rows} left out of the fit{' as well' * bool(said)}.")
        said += self.larger or [
            f"The rows whose {self.column} is {name} lie apart from the rest, and were fitted with "
            f"it (--inlier-fraction {_FRACTION} would leave them out)."
            for name in self.spared
        ]
        return said

    def _larger_groups(self, result: spca.Result, out: Array) -> list[str]:
        n, k = len(out), result.loadings.shape[1]
        drawn = np.arange(n)
        if n > _SAMPLED:
            scores = read_rows(result.transform(self.table.values))[0]
            drawn = np.sort(subsample(scores, _SAMPLED).numbers)
        with warnings.catch_warnings(action="ignore"):  # the fit itself has given them
            X = result.impute(self.table.values[drawn])
            problem = spca.robust_pca(X, k, scale=self.scale, inlier_fraction=0.5)
            groups, said = spca.solve(problem).parameters["groups"], []
        for members in (drawn[groups == j + 1] for j in range(groups.max())):
            if out[members].mean() < 0.5 and len(members) > self.most * len(drawn):
                size = f"{len(members):,}"
                size = size if n == len(drawn) else f"About {len(members) / len(drawn):.0%} of the"
                said.append(
                    f"{size} rows form a separate group{self._of(members)}. It is too large to be "
                    "taken for outliers, and was fitted with the rest (--inlier-fraction 0.5 would "
                    "leave it out)."
                )
        return said

    def _of(self, rows: Array) -> str:
        """The class of these rows, if they have one."""
        members = self.classes[rows].tolist()
        ((name, count),) = Counter(members).most_common(1)
        if name is None or count < _MOSTLY * len(members):
            return ""
        return f": {'all' if count == len(members) else 'most'} have {self.column} {name}"
