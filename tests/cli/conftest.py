import re

import pytest

from stiefel_spca import cli
from stiefel_spca.analysis import pages


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of the time on a small table."""
    for name in ("write_report", "write_monitoring"):
        monkeypatch.setattr(pages, name, lambda path, title, *_: path.write_text(title))


@pytest.fixture
def run(capsys):
    def command(words):
        cli.main(words.split())
        return "".join(capsys.readouterr())

    return command


@pytest.fixture
def refusal(capsys):
    def command(words):
        with pytest.raises(SystemExit, match="2"):
            cli.main(words.split())
        (line,) = re.findall(r"^[^\[\n].*", capsys.readouterr().err, re.MULTILINE)  # less stages
        return line

    return command
