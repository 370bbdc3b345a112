"""`stiefel-spca study`: the standard suite of problems with an ℓ₁ penalty."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from stiefel_spca.benchmark import Study, compressed_modes, random_sparse_pca, study
from stiefel_spca.checks import number, whole_number
from stiefel_spca.cli.compare import listed, save_figure
from stiefel_spca.files import check_folder, staging
from stiefel_spca.plots.convergence import share_legend

# Each family's factory, and the (p, k, weight) of its settings from small to large.
SUITE = {
    "compressed-modes": (
        compressed_modes,
        [
            (64, 4, 0.1),
            (128, 4, 0.1),
            (128, 8, 0.15),
            (512, 4, 0.1),
            (200, 20, 0.1),
            (1000, 20, 0.1),
        ],
    ),
    "sparse-pca": (
        random_sparse_pca,
        [
            (100, 5, 0.8),
            (200, 5, 0.8),
            (500, 5, 0.8),
            (400, 8, 0.8),
            (1500, 5, 0.8),
            (2000, 20, 1.0),
        ],
    ),
}
METHODS = ["auto", "manpg", "manpg-ada", "amanpg", "soc", "radmm", "slpg", "subgradient"]
# The settings of each family, the instances of each setting, and the CPU seconds of each run.
FULL, QUICK = (6, 5, 5.0), (1, 2, 0.1)


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "study",
        help="race solvers on the standard problems with an l1 penalty",
        description="Race solvers on compressed modes and on sparse PCA. Prints a table for each, "
        "and writes it as text, CSV and LaTeX beside the performance profiles and the curves. The "
        "full suite takes about half an hour; the same command resumes it after an interruption.",
    )
    parser.set_defaults(run=_study)
    add = parser.add_argument
    add("--quick", action="store_true", help="the smallest settings only, in a few seconds")
    add("--family", choices=SUITE, help="default: both")
    add("--settings", type=int, metavar="N", help="only the N smallest of each family's six")
    add("-p", type=int, nargs="+", help="your own grid in their place: its numbers of variables,")
    add("-k", type=int, nargs="+", help="its numbers of components,")
    add("--weight", type=float, nargs="+", help="and its weights")
    add("--methods", nargs="+", metavar="NAME", help=f"default: {' '.join(METHODS)}")
    add("--instances", type=int, metavar="N", help=f"of each setting (default: {FULL[1]})")
    add("--max-cpu-seconds", type=float, metavar="S", help=f"for each run (default: {FULL[2]:g})")
    add(
        "--start",
        choices=["subgradient", "random"],
        default="subgradient",
        help="default: %(default)s, the warm start of the papers",
    )
    add("--seed", type=int, default=0, help="seed of the instances and starts (default: 0)")
    add("--gap", type=float, default=1e-4, help="that of the profiles (default: %(default)s)")
    add("--jobs", type=int, default=1, metavar="N", help="processes (default: 1)")
    add("--out", type=Path, default="results", metavar="DIR", help="default: %(default)s")


def _study(arguments: argparse.Namespace) -> None:
    given = arguments.settings, arguments.instances, arguments.max_cpu_seconds
    defaults = QUICK if arguments.quick else FULL
    size, instances, budget = (d if g is None else g for g, d in zip(given, defaults, strict=True))
    own = {"p": arguments.p, "k": arguments.k, "weight": arguments.weight}
    if any(own.values()) and (not all(own.values()) or arguments.settings is not None):
        raise ValueError(
            "-p, -k and --weight go together, in place of --settings; pass all or none"
        )
    for weight in arguments.weight or []:
        number(weight, "--weight", zero=True)
    if any(own.values()) and not 1 <= min(own["k"]) <= max(own["k"]) <= min(own["p"]):
        raise ValueError("each -k must be at least 1, and at most every -p")
    size, gap = whole_number(size, "--settings"), number(arguments.gap, "--gap")
    seed, jobs = whole_number(arguments.seed, "--seed", 0), whole_number(arguments.jobs, "--jobs")
    check_folder(arguments.out)

    for family in [arguments.family] if arguments.family else SUITE:
        (build, settings), folder = SUITE[family], arguments.out / family
        grid = own if own["p"] else [dict(zip(own, s, strict=True)) for s in settings[:size]]
        with ProcessPoolExecutor(jobs) if jobs > 1 else nullcontext() as executor:
            found = study(
                build,
                grid,
                listed(arguments.methods) or METHODS,
                instances=whole_number(instances, "--instances"),
                max_cpu_seconds=number(budget, "--max-cpu-seconds"),
                seed=seed,
                start=arguments.start,
                out=folder,
                executor=executor,
                progress=sys.stderr.isatty(),
            )
        print(f"{family}\n\n{found}")
        _save(found, gap, folder)
        print(f"Wrote the tables and figures to {folder}\n")


def _save(found: Study, gap: float, folder: Path) -> None:
    from matplotlib.figure import Figure

    columns = min(len(found.settings), 3)
    rows = -(-len(found.settings) // columns)
    curves = Figure(figsize=(1.8 + 3.4 * columns, 0.4 + 3 * rows), layout="constrained")
    for place, setting in enumerate(found.settings, 1):
        found.plot(curves.add_subplot(rows, columns, place), setting=setting)
    share_legend(curves)
    with staging(folder) as drafts:
        (drafts / "table.txt").write_text(f"{found}\n", encoding="utf-8")
        found.to_csv(drafts / "table.csv")
        found.to_csv(drafts / "runs.csv", runs=True)
        found.to_latex(drafts / "table.tex")
        save_figure(found.plot_profile(gap).figure, drafts / "profile")
        save_figure(curves, drafts / "curves")
