import csv
from pathlib import Path

import pytest

from stiefel_spca.files import as_cell, check_folder, staging, write_csv


def test_text_that_a_spreadsheet_would_run_stays_text(tmp_path):
    write_csv(tmp_path / "t.csv", ["=1+1", "é,"], [["@a", -1.5], ["-b", 0.1 + 0.2]])
    rows = list(csv.reader((tmp_path / "t.csv").read_text(encoding="utf-8").splitlines()))
    assert rows == [["'=1+1", "é,"], ["'@a", "-1.5"], ["'-b", "0.30000000000000004"]]


def test_a_signed_number_stays_a_number():
    cells = ["-3.5", "-3,5", "+1e-3", "-.5", "-12%"]
    assert list(map(as_cell, [*cells, "-1+A1"])) == [*cells, "'-1+A1"]


@pytest.mark.parametrize("held", "acd")
def test_a_file_that_is_held_open_leaves_the_earlier_set(tmp_path, monkeypatch, held):
    def as_on_windows(source, target, move=Path.replace):
        if tmp_path / held in (source, target):
            raise PermissionError(13, "Access is denied")
        return move(source, target)

    for name in "acd":
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(PermissionError, match="close the program"), staging(tmp_path) as drafts:
        for name in "abcd":
            (drafts / name).write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        "acd", "old"
    )


def test_drafts_replace_the_earlier_files_only_on_success(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), staging(tmp_path) as drafts:
        (drafts / "a").write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}
    with staging(tmp_path) as drafts:
        (drafts / "a").write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "new"}


def test_a_folder_in_the_way_stops_all_the_drafts(tmp_path):
    (tmp_path / "b").mkdir()
    with pytest.raises(ValueError, match="b is a folder"), staging(tmp_path) as drafts:
        (drafts / "a").touch()
        (drafts / "b").touch()
    assert not (tmp_path / "a").exists()


def test_a_folder_is_checked_without_a_trace(tmp_path):
    check_folder(tmp_path / "new/deep")
    assert not any(tmp_path.iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="file is a file"):
        check_folder(tmp_path / "file/below")
