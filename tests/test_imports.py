"""The package's folders form a ladder, and importing it stays light."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "stiefel_spca"
LADDER = [
    "tuning",
    "stored",
    "files",
    "algebra",
    "devices",
    "frames",
    "checks",
    "progress",
    "numerics",
    "manifolds",
    "data",
    "robust",
    "preparation",
    "plots",
    "models",
    "factories",
    "results",
    "solvers",
    "certificates",
    "selection",
    "loading",
    "analysis",
    "streams",
    "benchmark",
    "__init__",
    "estimators",
    "cli",
    "__main__",
]


def rungs_imported(source, package):
    """Every rung that a module imports, inside functions and for annotations too."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    ours = [name.partition(".")[2] for name in names if name.split(".")[0] == PACKAGE.name]
    return {rung if (rung := name.split(".")[0]) in LADDER else "__init__" for name in ours}


@pytest.mark.parametrize(
    ("source", "rung"),
    [
        ("import numpy, stiefel_spca.solvers.loop", "solvers"),
        ("from stiefel_spca import solvers", "solvers"),
        ("def f():\n    from ..solvers import solve", "solvers"),
        ("from stiefel_spca import solve", "__init__"),
        ("import stiefel_spca as spca", "__init__"),
    ],
)
def test_every_spelling_of_an_import_is_seen(source, rung):
    assert rungs_imported(source, "stiefel_spca.models") == {rung}


def test_a_folder_imports_only_from_those_above_it():
    offences = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        assert own in LADDER, f"give {own} its place in LADDER"
        package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        imported = rungs_imported(path.read_text(encoding="utf-8"), package)
        offences += [(path, rung) for rung in imported if LADDER.index(rung) > LADDER.index(own)]
    assert offences == []


def test_importing_loads_no_heavy_or_optional_package():
    script = "import sys, stiefel_spca; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "stiefel_spca" in loaded
    assert loaded & {"matplotlib", "sklearn", "pandas", "polars", "dask"} == set()


def type_tests(source):
    """What a module passes to isinstance, issubclass or type, with the classes that it names."""
    calls = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    tests = [c for c in calls if getattr(c.func, "id", "") in ("isinstance", "issubclass", "type")]
    patterns = [
        node.cls for node in ast.walk(ast.parse(source)) if isinstance(node, ast.MatchClass)
    ]
    return {word for node in tests + patterns for word in re.findall(r"\w+", ast.unparse(node))}


def test_solvers_ask_for_methods_and_never_for_the_class_of_a_fit_or_penalty():
    modules = [*PACKAGE.glob("models/fits/**/*.py"), *PACKAGE.glob("models/penalties/*.py")]
    sources = "".join(path.read_text(encoding="utf-8") for path in modules)
    forbidden = {"fit", "penalty", "term", *re.findall(r"^class (\w+)", sources, re.MULTILINE)}
    assert type_tests("isinstance(x, GeometricFit) or type(model.fit)") & forbidden == {
        "GeometricFit",
        "fit",
    }
    for path in PACKAGE.glob("solvers/**/*.py"):
        assert type_tests(path.read_text(encoding="utf-8")) & forbidden == set(), path


def test_no_two_modules_share_a_name():
    names = [path.stem for path in PACKAGE.rglob("*.py") if path.stem != "__init__"]
    assert {name for name in names if names.count(name) > 1} == set()


def test_the_map_lists_the_rungs_in_their_order():
    text = (PACKAGE.parent / "CONTRIBUTING.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(\w+)(?:/|\.py)` ", text, re.MULTILINE)
    assert listed == [rung for rung in LADDER if not rung.startswith("__")]


def test_the_map_names_only_files_that_exist():
    text = (PACKAGE.parent / "CONTRIBUTING.md").read_text(encoding="utf-8")
    paths = re.findall(r"`(\w+/[\w/]*\w\.py)`", text)
    missing = [path for path in paths if not (PACKAGE / path).exists()]
    assert paths and [path for path in missing if not (PACKAGE.parent / path).exists()] == []
