"""The command resumes a study whose folder has no record of its tables and figures."""

import pytest

from stiefel_spca.cli import main, study

WORDS = "study --family sparse-pca -p 12 -k 2 --weight 0.3 --methods admm --instances 1 --out out"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study, "save_figure", lambda _, path: path.with_suffix(".png").touch())
    main(WORDS.split())
    return tmp_path / "out" / "sparse-pca"


def test_its_runs_are_reused_and_its_tables_are_kept(folder, capsys):
    (folder / ".stiefel-spca-study.sha256").unlink()
    (folder / "table.txt").write_text("with my remarks")
    runs = {path: path.read_bytes() for path in (folder / "runs").iterdir()}

    main([*WORDS.split(), "--reuse"])
    assert "Reused 1 of 1" in capsys.readouterr().out
    assert runs == {path: path.read_bytes() for path in (folder / "runs").iterdir()}
    assert (folder / "earlier" / "table.txt").read_text() == "with my remarks"
    assert "admm" in (folder / "table.txt").read_text()

    (folder / "table.txt").write_text("with more remarks")
    with pytest.raises(SystemExit):
        main(WORDS.split())
    assert "--overwrite" in capsys.readouterr().err
