"""Run the project from a fresh clone, with nothing installed but Python 3.11 or newer.

    python run.py fit TABLE [OPTIONS]   analyse a table, and write a report
    python run.py apply MODEL TABLE     score and flag new rows
    python run.py compare [OPTIONS]     compare solvers on one problem
    python run.py study [OPTIONS]       compare them over a grid of problems
    python run.py demo NAME [OPTIONS]   run demos/NAME.py
    python run.py docs [OPTIONS]        build the manual in build/docs; the options go to Sphinx
    python run.py test [OPTIONS]        run the tests; the options go to pytest
    python run.py devices [OPTIONS]     run the tests of arrays on devices, with PyTorch too
    python run.py lint                  check style, formatting and types

Each command first installs what it needs into .venv, beside this file. The first four are those
of the program stiefel-spca, and list their options under --help.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
# pymanopt imports PyTorch wherever it finds it, which takes seconds. So it lies outside .venv's own
# packages, and only the commands that need it download it or see it.
TORCH = VENV / "torch"
SITE = ROOT / "build" / "docs"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

QUIETLY = ("--quiet", "--disable-pip-version-check", "--no-compile")

SUBCOMMANDS = ("fit", "apply", "compare", "study")

# The extras and the dependency groups of pyproject.toml that each command needs.
NEEDS = {
    **dict.fromkeys(SUBCOMMANDS, ("[tables]", [])),
    "demo": ("[sklearn,dask,tables]", ["peers"]),
    "docs": ("[sklearn]", ["docs"]),
    "test": ("[sklearn,dask,tables]", ["test", "peers"]),
    "devices": ("[sklearn,dask,tables]", ["test", "peers"]),
    "lint": ("", ["lint"]),
}

# The commands that use the installation of another.
SHARED = {**dict.fromkeys(SUBCOMMANDS, "compare"), "devices": "test"}


def call(*command: object, folder: Path = ROOT) -> None:
    """Run a command, and exit with its status if it fails."""
    status = subprocess.run([str(word) for word in command], cwd=folder).returncode
    if status:
        sys.exit(status)


def install(command: str) -> None:
    """Make .venv ready for a command, unless it was done for this pyproject.toml in this folder."""
    import tomllib

    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    stamp, state = VENV / f"ready-for-{command}", f"{ROOT}\n{project}".encode()
    if stamp.exists() and stamp.read_bytes() == state:
        return
    print(f"Installing into {VENV}; this takes a minute or two, once.", file=sys.stderr)
    if not any(VENV.glob("ready-for-*")):
        call(sys.executable, "-m", "venv", VENV)
    extras, names = NEEDS[command]
    groups = tomllib.loads(project)["dependency-groups"]
    packages = [package for name in names for package in groups[name]]
    call(PYTHON, "-m", "pip", "install", *QUIETLY, "--editable", f".{extras}", *packages)
    stamp.write_bytes(state)


def add_torch() -> None:
    """Install the group `devices` into its own folder, once, and let later commands import it."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    packages = project["dependency-groups"]["devices"]
    stamp = TORCH / "ready"
    if not (stamp.exists() and stamp.read_text() == str(packages)):
        print(f"Installing PyTorch into {TORCH}; it may take several GB, once.", file=sys.stderr)
        call(PYTHON, "-m", "pip", "install", *QUIETLY, "--upgrade", "--target", TORCH, *packages)
        stamp.write_text(str(packages))
    paths = [os.environ.get("PYTHONPATH"), str(TORCH)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def main(command: str = "", *options: str) -> None:
    """Install for a command, then run it."""
    if command not in NEEDS or sys.version_info < (3, 11):
        sys.exit(__doc__)
    demos = sorted(path.stem for path in ROOT.glob("demos/[!_]*.py"))
    if command == "demo" and not (options and options[0] in demos):
        sys.exit(f"name a demo: {', '.join(demos)}")
    install(SHARED.get(command, command))
    if command == "devices" or (command == "demo" and "device" in options):
        add_torch()
        os.environ.setdefault("SCIPY_ARRAY_API", "1")  # without it, scikit-learn takes no tensor
    # Nothing was compiled at install, so each module must be allowed to be on its first import.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if command in SUBCOMMANDS:
        call(PYTHON, "-m", "stiefel_spca", command, *options, folder=Path.cwd())
    elif command == "docs":
        # Afresh each time, as Sphinx repeats no warning of a page that it does not read again.
        call(PYTHON, "-m", "sphinx", "-W", "--keep-going", "-E", "-q", *options, "docs", SITE)
        print(f"Open {SITE / 'index.html'}")
    elif command == "demo":
        call(PYTHON, ROOT / "demos" / f"{options[0]}.py", *options[1:], folder=Path.cwd())
    elif command == "test":
        call(PYTHON, "-m", "pytest", "-n", "2", *options)
    elif command == "devices":
        call(PYTHON, "-m", "pytest", "tests/data/test_devices.py", *options)
    else:
        call(PYTHON, "-m", "ruff", "check")
        call(PYTHON, "-m", "ruff", "format", "--check")
        call(PYTHON, "-m", "mypy")


if __name__ == "__main__":
    main(*sys.argv[1:])
