"""`stiefel-spca compare`: several solvers on one problem."""

import argparse
import runpy
import sys
from pathlib import Path
from typing import Any

import stiefel_spca as spca
from stiefel_spca.algebra import Array
from stiefel_spca.analysis import choices
from stiefel_spca.analysis.output import Output
from stiefel_spca.benchmark.comparison import MAX_SECONDS
from stiefel_spca.checks import number, whole_number
from stiefel_spca.cli.options import TABLE_OPTIONS, add_table_options, table_from, tell
from stiefel_spca.models.penalties import PENALTIES

DEFAULT_K = 10
FITS = {name: fit for name, fit in choices.FITS.items() if name != "robust"}
_FILES = ["compare.csv", "compare.png", "compare.pdf"]


def add_to(commands: Any) -> None:
    """Describe the command to the parser."""
    parser = commands.add_parser(
        "compare",
        help="time several solvers on one problem",
        description="Time several solvers from one start. Prints a table, and writes "
        "compare.png, compare.pdf and compare.csv.",
    )
    parser.set_defaults(run=_compare)
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="a table (CSV, TSV, Excel, Parquet) or a .npy array with samples in rows, or a .py "
        "file that defines build() -> Problem (default: synthetic data with 10%% outliers)",
    )
    add("-k", type=int, help=f"components (default: 2, or {DEFAULT_K} on the synthetic data)")
    add("--fit", choices=FITS, metavar="FIT", help=f"{', '.join(FITS)} (default: huber)")
    add("--penalty", choices=PENALTIES, metavar="PENALTY", help=", ".join(PENALTIES))
    add("--weight", type=float, help="the penalty's weight, in the units of the cost")
    add("--methods", nargs="+", metavar="NAME", help="default: the quick ones that suit the fit")
    add(
        "--start",
        choices=["random", "subgradient", "pca", "spherical"],
        help="default: random, unless the problem needs a good start",
    )
    add("--repeats", type=int, default=3, help="timed runs of each method (default: 3)")
    add("--seed", type=int, default=0, help="seed of the random start (default: 0)")
    add("--threads", type=int, default=1, help="BLAS threads (default: 1)")
    add(
        "--max-seconds",
        type=float,
        default=MAX_SECONDS,
        metavar="S",
        help="limit on the wall time of each run (default: %(default)s, or none beside the next)",
    )
    add("--max-cpu-seconds", type=float, metavar="S", help="limit on the CPU time of each run")
    add("--target", type=float, metavar="COST", help="stop at this cost, and measure gaps from it")
    add("--out", type=Path, default="results", metavar="DIR", help="default: %(default)s")
    add("--overwrite", action="store_true", help="replace edited files there, and those of others")
    add_table_options(parser)


def _compare(arguments: argparse.Namespace) -> None:
    whole_number(arguments.seed, "--seed", 0)
    output = Output(arguments.out, "compare", _FILES, arguments.overwrite)
    output.check(arguments.file)
    comparison = spca.compare(
        _problem(arguments),
        listed(arguments.methods),
        start=arguments.start,
        repeats=arguments.repeats,
        seed=arguments.seed,
        threads=arguments.threads,
        max_seconds=arguments.max_seconds,
        max_cpu_seconds=arguments.max_cpu_seconds,
        target=arguments.target,
        progress=sys.stderr.isatty(),
    )
    print(comparison)
    _save(comparison, output)


def listed(words: list[str] | None) -> list[str] | None:
    """Names that were separated by spaces or commas."""
    return words and " ".join(words).replace(",", " ").split()


def save_figure(figure: Any, stem: Path) -> None:
    """Write a figure as .png and .pdf, and close it."""
    from matplotlib import pyplot

    figure.savefig(f"{stem}.png", dpi=150)
    with pyplot.rc_context({"pdf.fonttype": 42}):  # publishers refuse fonts of Type 3
        figure.savefig(f"{stem}.pdf")
    pyplot.close(figure)


def _save(comparison: spca.Comparison, output: Output) -> None:
    with output.drafts() as drafts:
        comparison.to_csv(drafts / "compare.csv")
        save_figure(comparison.plot().figure, drafts / "compare")
    print(f"Wrote {output.folder / 'compare'}.png, .pdf and .csv")


def _problem(arguments: argparse.Namespace) -> spca.Problem:
    path, k, weight = arguments.file, arguments.k, arguments.weight
    if path is not None and not path.is_file():
        raise ValueError(
            f"{path} is not a file; pass a table, a .npy array or a problem's .py file"
        )
    is_code = path is not None and path.suffix.lower() == ".py"
    if path is None or is_code:
        for name in TABLE_OPTIONS:
            if vars(arguments)[name] not in (None, []):
                raise ValueError(f"--{name} says how to read a table, and there is none; drop it")
    if is_code:
        if {k, arguments.fit, arguments.penalty, weight} != {None}:
            raise ValueError(f"{path} fixes the problem; drop -k, --fit, --penalty and --weight")
        return _built_by(path)

    if (arguments.penalty is None) != (weight is None):
        raise ValueError("--penalty and --weight go together; pass both or neither")
    penalty = None
    if arguments.penalty is not None:
        penalty = PENALTIES[arguments.penalty](number(weight, "--weight", zero=True))
    if path is None:
        X, default_k = default_data(), DEFAULT_K
    else:
        table = table_from(path, arguments, mapped=True)
        tell(table)
        X, default_k = table.X, 2
    return FITS[arguments.fit or "huber"](X, default_k if k is None else k, penalty=penalty)


def default_data() -> Array:
    """2000 samples of 500 features around a weak 10-dimensional signal; a tenth are outliers."""
    return spca.spiked_data(2000, 500, DEFAULT_K, snr=3, outliers=0.1, seed=0)[0]


def _built_by(path: Path) -> spca.Problem:
    try:
        problem = runpy.run_path(str(path)).get("build", lambda: None)()
    except Exception as error:
        raise ValueError(f"{path} raised {type(error).__name__}: {error}") from error
    if not isinstance(problem, spca.Problem):
        raise ValueError(f"{path} must define build(), returning a stiefel_spca.Problem")
    return problem
