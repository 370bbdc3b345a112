"""`stiefel-spca study`: the standard suite of nonsmooth problems."""

import argparse
import math
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from inspect import signature
from multiprocessing import parent_process
from pathlib import Path
from threading import Thread
from typing import Any

import stiefel_spca as spca
from stiefel_spca.analysis.output import Output
from stiefel_spca.checks import number, whole_number
from stiefel_spca.cli.compare import listed, save_figure
from stiefel_spca.plots.convergence import share_legend
from stiefel_spca.solvers.methods import suitable_methods

_FEW_MODES = [(64, 4, 0.1), (128, 4, 0.1), (128, 8, 0.15), (512, 4, 0.1)]
_FEW_VARIABLES = [(100, 5, 0.8), (200, 5, 0.8), (500, 5, 0.8), (400, 8, 0.8)]
# Each family's factory, and its leading arguments in each setting, from small to large.
SUITE: dict[str, Any] = {
    "compressed-modes": (spca.compressed_modes, [*_FEW_MODES, (200, 20, 0.1), (1000, 20, 0.1)]),
    "sparse-pca": (spca.random_sparse_pca, [*_FEW_VARIABLES, (1500, 5, 0.8), (2000, 20, 1.0)]),
}
_FAMILIES: dict[str, Any] = SUITE | {  # these penalise a map of the loadings, and have no weight
    "dictionary": (spca.random_dictionary, [(10, 316), (30, 1643), (50, 3536)]),
    "dpcp": (
        spca.random_dpcp,
        [(20, 2, 150, 350), (100, 10, 1500, 3500), (70, 5, 500, 1167, "l1")],
    ),
}
METHODS = ["auto", "manpg", "manpg-ada", "amanpg", "soc", "radmm", "slpg", "subgradient"]
_DEFAULT_METHODS = [*METHODS, "madmm", "rpn-cg"]
# The settings of each family, the instances of each setting, and the CPU seconds of each run.
FULL, QUICK = (6, 5, 5.0), (1, 2, 0.1)
_FILES = ["runs.csv", "table.csv", "table.txt", "table.tex"]
_FILES += ["profile.png", "profile.pdf", "curves.png", "curves.pdf"]
_EARLIER = "earlier"  # the folder that keeps the tables and figures of a release without records


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "study",
        help="race solvers on the standard nonsmooth problems",
        description="Race solvers on each family of problems. Prints a table for each, and writes "
        "it as text, CSV and LaTeX beside the performance profiles and the curves. The full suite "
        "may take an hour; the same command resumes it after an interruption.",
    )
    parser.set_defaults(run=_study)
    add = parser.add_argument
    add("--quick", action="store_true", help="the smallest settings only, within a minute")
    add("--family", choices=_FAMILIES, help="default: all")
    add("--settings", type=int, metavar="N", help="only the N smallest of each family")
    add("-p", type=int, nargs="+", help="your own grid in their place: its numbers of variables,")
    add("-k", type=int, nargs="+", help="its numbers of components,")
    add("--weight", type=float, nargs="+", help="and its weights")
    add("--methods", nargs="+", metavar="NAME", help="default: auto, and the baselines that apply")
    add("--instances", type=int, metavar="N", help=f"of each setting (default: {FULL[1]})")
    add("--max-cpu-seconds", type=float, metavar="S", help=f"for each run (default: {FULL[2]:g})")
    add(
        "--start",
        choices=["subgradient", "random"],
        help="default: subgradient, the papers' warm start, if the family has one",
    )
    add("--seed", type=int, default=0, help="seed of the instances and starts (default: 0)")
    add("--gap", type=float, default=1e-4, help="the gap that is timed (default: %(default)s)")
    add(
        "--relative-to",
        choices=["start", "best"],
        default="start",
        help="the gap is (f - f*)/(f0 - f*), the default, or (f - f*)/|f*|",
    )
    add("--same-minimum", action="store_true", help="only instances on which all methods meet")
    add("--jobs", type=int, default=1, metavar="N", help="processes (default: 1)")
    add("--out", type=Path, default="results", metavar="DIR", help="default: %(default)s")
    add(
        "--reuse",
        nargs="*",
        metavar="NAME",
        help="keep the runs there of these methods, or of all, even from another version",
    )
    add("--overwrite", action="store_true", help="replace edited files there, and those of others")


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
    size = whole_number(size, "--settings")
    gap = number(arguments.gap, "--gap")
    seed = whole_number(arguments.seed, "--seed", 0)
    jobs = whole_number(arguments.jobs, "--jobs")
    families = [arguments.family] if arguments.family else list(SUITE if own["p"] else _FAMILIES)
    if own["p"] and families[0] not in SUITE:
        raise ValueError(f"--family {arguments.family} has no weight; drop -p, -k and --weight")
    outputs = {
        family: Output(arguments.out / family, "study", _FILES, arguments.overwrite)
        for family in families
    }
    for output in outputs.values():
        if not _earlier_files(output):
            output.check()

    for family in families:
        build, settings = _FAMILIES[family]
        folder = arguments.out / family
        grid = [dict(zip(signature(build).parameters, s, strict=False)) for s in settings[:size]]
        model = build(**grid[0])._model
        methods = [name for name in _DEFAULT_METHODS if name in ("auto", *suitable_methods(model))]
        methods = listed(arguments.methods) or methods
        pool = ProcessPoolExecutor(jobs, initializer=_end_with_parent) if jobs > 1 else None
        with pool or nullcontext():
            found = spca.study(
                build,
                own if own["p"] else grid,
                methods,
                instances=whole_number(instances, "--instances"),
                max_cpu_seconds=number(budget, "--max-cpu-seconds"),
                seed=seed,
                start=arguments.start or ("subgradient" if model.exact else "random"),
                out=folder,
                reuse=_reused(arguments.reuse, methods),
                executor=pool,
                progress=sys.stderr.isatty(),
            ).scored(
                gap=gap, relative_to=arguments.relative_to, same_minimum=arguments.same_minimum
            )
        print(f"{family}\n\n{found}")
        _set_aside(_earlier_files(outputs[family]), folder / _EARLIER)
        _save(found, gap, outputs[family])
        print(f"Wrote the tables and figures to {folder}\n")


def _earlier_files(output: Output) -> list[Path]:
    """A study's tables and figures, if no record can tell whether they have been edited."""
    folder = output.folder
    if output.has_record or not (folder / "study.json").is_file() or (folder / _EARLIER).exists():
        return []
    return [folder / name for name in output.files if (folder / name).is_file()]


def _set_aside(paths: list[Path], folder: Path) -> None:
    if not paths:
        return
    folder.mkdir()
    for path in paths:
        path.rename(folder / path.name)
    print(f"Moved the earlier tables and figures to {folder}")


def _reused(names: list[str] | None, methods: list[str]) -> list[str] | bool:
    """The `reuse` of one family's study. A baseline that it does not run may serve another's."""
    if not names:
        return names is not None
    named = listed(names) or []
    return [name for name in named if name in methods or name not in _DEFAULT_METHODS]


def _end_with_parent() -> None:
    """Make a worker end as soon as the command does, even if that was killed."""
    parent: Any = parent_process()

    def wait_and_exit() -> None:
        parent.join()
        os._exit(1)

    Thread(target=wait_and_exit, daemon=True).start()


def _save(found: spca.Study, gap: float, output: Output) -> None:
    from matplotlib.figure import Figure

    kept = [s for s in found.settings if any(s.items() <= r.items() for r in found.records)]
    columns = min(len(kept), 3)
    rows = math.ceil(len(kept) / columns)
    curves = Figure(figsize=(1.8 + 3.4 * columns, 0.4 + 3 * rows), layout="constrained")
    for place, setting in enumerate(kept, 1):
        found.plot(curves.add_subplot(rows, columns, place), setting=setting)
    share_legend(curves)
    with output.drafts() as drafts:
        (drafts / "table.txt").write_text(f"{found}\n", encoding="utf-8")
        found.to_csv(drafts / "table.csv")
        found.to_csv(drafts / "runs.csv", runs=True)
        found.to_latex(drafts / "table.tex")
        save_figure(found.plot_profile(gap).figure, drafts / "profile")
        save_figure(curves, drafts / "curves")
