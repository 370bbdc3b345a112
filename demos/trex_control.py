"""The false discovery rate of T-Rex at a target of 0.1: confirmed, and as published.

Component m is scored against the variables of factor m, and a regression against its five true
variables. Factors that share a variable mix in the population's own components, so lines marked
"linked" also count as true the variables of the factors linked to the first in that way.

The studies at 200×1000, `large` and `large-pool`, take minutes and run only when named.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from tqdm import tqdm

import stiefel_spca as spca
from stiefel_spca.plots.style import COLOURS
from stiefel_spca.selection.trex.selector import Selection
from support.common import parser, save_figure, save_rows
from support.selection import factor_model, proportions, rates, regression_model

FDR = 0.1

# A case, its selection, its true variables, and those that do not count as false.
Scores = Iterator[tuple[str, Selection, set[int], set[int]]]


def selected_by_pca(X: np.ndarray, k: int, rng: np.random.Generator) -> list[Selection]:
    return spca.trex_pca(X, k, fdr=FDR, seed=rng).parameters["selections"]


def components(rng: np.random.Generator) -> Scores:
    for pool, snr in ((30, -10), (30, 0), (30, 10), (None, 0), (None, 10)):
        X, factors = factor_model(rng, snr, pool=pool)
        setting = f"50×100, {f'pool of {pool}' if pool else 'disjoint'}, {snr} dB"
        for m, selected in enumerate(selected_by_pca(X, 3, rng)):
            yield f"{setting}, PC{m + 1}", selected, factors[m], factors[m]


def large(rng: np.random.Generator, pool: int) -> Scores:
    for snr in (0, 10):
        X, (first, *others) = factor_model(rng, snr, 200, 1000, pool)
        (selected,) = selected_by_pca(X, 1, rng)
        case = f"200×1000, pool of {pool}, {snr} dB, PC1"
        yield case, selected, first, first
        linked = first
        for factor in others * 2:  # twice, for a factor linked through the other
            linked = linked | factor if linked & factor else linked
        yield f"{case}, linked", selected, first, linked


def shapes(rng: np.random.Generator) -> Scores:
    for n, p, actives in ((400, 30, 5), (25, 1000, 5), (60, 400, 50)):
        X, (true, *_) = factor_model(rng, 0, n, p, None, actives)
        (selected,) = selected_by_pca(X, 1, rng)
        yield f"{n}×{p}, disjoint sets of {actives}, 0 dB, PC1", selected, true, true


def noise(rng: np.random.Generator) -> Scores:
    for kind, scales in {
        "white": 1,
        "heavy-tailed": rng.chisquare(5, (50, 1)) ** -0.5,
        "unequal": np.linspace(1, 2, 100),
    }.items():
        (selected,) = selected_by_pca(scales * rng.standard_normal((50, 100)), 1, rng)
        yield f"50×100, {kind} noise, PC1", selected, set(), set()


def regression(rng: np.random.Generator, correlation: float) -> Scores:
    X, y, true = regression_model(rng, correlation=correlation)
    selected = spca.trex_select(X, y, fdr=FDR, seed=rng)
    columns = f"AR(1) columns, ρ = {correlation}" if correlation else "independent columns"
    yield f"150×500 regression, {columns}", selected, true, true


# Each study, and its number of trials.
STUDIES: dict[str, tuple[Callable[[np.random.Generator], Scores], int]] = {
    "components": (components, 100),
    "large": (partial(large, pool=30), 20),
    "large-pool": (partial(large, pool=300), 20),
    "shapes": (shapes, 200),
    "noise": (noise, 200),
    "independent": (partial(regression, correlation=0), 50),
    "correlated": (partial(regression, correlation=0.8), 50),
    "collinear": (partial(regression, correlation=0.9), 50),
}
USUAL_STUDIES = ("components", "shapes", "noise", "independent", "correlated", "collinear")
QUICK_STUDIES = ("components", "noise", "independent")


def measure(name: str, quick: bool) -> list[dict[str, Any]]:
    study, trials = STUDIES[name]
    scores = defaultdict(lambda: ([], []))
    for trial in tqdm(range(2 if quick else trials), name):
        for case, selection, true, allowed in study(np.random.default_rng(trial)):
            # The candidates are what confirm=False selects.
            candidates = np.flatnonzero(selection.occurrences > selection.voting_level)
            for runs, found in zip(scores[case], (selection.indices, candidates), strict=True):
                runs.append((proportions(found, allowed)[0], proportions(found, true)[1]))
    return [
        {"case": case, "trials": len(confirmed), **rates(confirmed)}
        | {f"published_{name}": rate for name, rate in rates(published).items()}
        for case, (confirmed, published) in scores.items()
    ]


def draw(table: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(9, 1 + 0.28 * len(table)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    cases = [row["case"] for row in table]
    for side, (label, prefix) in enumerate({"confirmed": "", "published": "published_"}.items()):
        fdr, error, tpr = ([r[prefix + key] for r in table] for key in ("fdr", "fdr_error", "tpr"))
        bars = {"height": 0.8 * side - 0.4, "align": "edge", "color": COLOURS[side]}
        left.barh(cases, fdr, xerr=error, label=label, **bars)
        right.barh(cases, tpr, **bars)
    figure.legend(loc="outside upper center", ncols=2)
    left.axvline(FDR, color="black", linewidth=1, linestyle="--")
    left.set(xlabel="false discovery rate (dashed: the target)", ylim=(len(cases) - 0.5, -0.5))
    left.tick_params(axis="y", labelsize=8)
    right.set(xlabel="true positive rate", xlim=(0, 1))
    return figure


def main() -> None:
    options = parser(__doc__)
    options.add_argument("studies", nargs="*", help=f"any of {', '.join(STUDIES)}")
    arguments = options.parse_args()
    if unknown := sorted(set(arguments.studies) - set(STUDIES)):
        options.error(f"no study named {', '.join(unknown)}; choose from {', '.join(STUDIES)}")
    # A component lost in noise selects nothing, which the rates record.
    warnings.filterwarnings("ignore", "component .* selects nothing")
    names = arguments.studies or (QUICK_STUDIES if arguments.quick else USUAL_STUDIES)
    table = [row for name in names for row in measure(name, arguments.quick)]
    save_rows(table, arguments.out, "trex_control")
    save_figure(draw(table), arguments.out, "trex_control")


if __name__ == "__main__":
    main()
