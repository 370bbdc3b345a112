import csv
import subprocess
import sys
import time

import numpy as np
import pytest

import stiefel_spca as spca
from stiefel_spca import cli

X = spca.spiked_data(40, 8, 2, nonzeros=3, outliers=0.1, seed=0)[0]
QUICK = ["--methods", "auto", "--repeats", "1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    return tmp_path


@pytest.fixture
def final_cost(monkeypatch):
    """Run the command without drawing, which takes most of its time on small data."""
    saved = []
    monkeypatch.setattr(cli.compare, "_save", lambda comparison, _: saved.append(comparison))

    def run(*words):
        cli.main(["compare", *words, *QUICK])
        return saved[-1].results["auto"].cost

    return run


@pytest.fixture
def refusal(capsys):
    def run(*words):
        with pytest.raises(SystemExit, match="2"):
            cli.main(["compare", *words])
        (line,) = capsys.readouterr().err.splitlines()
        assert line.startswith("stiefel-spca: error: ")
        return line

    return run


def test_with_no_file_it_prints_the_table_and_writes_the_files(folder, final_cost):
    command = [sys.executable, "-m", "stiefel_spca", "compare", "--methods", "mm", "auto"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True, timeout=100)
    assert finished.stderr == ""
    assert finished.stdout.startswith("method") and "never" not in finished.stdout
    assert (folder / "results/compare.png").read_bytes().startswith(b"\x89PNG")
    assert (folder / "results/compare.pdf").read_bytes().startswith(b"%PDF")
    rows = csv.DictReader((folder / "results/compare.csv").read_text().splitlines())
    assert max({row["method"]: float(row["gap"]) for row in rows}.values()) < 1e-10
    final_cost("x.npy")  # it knows those files for its own


def test_the_khan_genes_give_the_svds_residual(shared_data, final_cost):
    genes = np.load(shared_data("khan.npz"))["X_train"]
    np.save("khan.npy", genes)
    values = np.linalg.svd(genes - genes.mean(axis=0), compute_uv=False)
    cost = final_cost("khan.npy", "-k", "4", "--fit", "geometric")
    assert cost == pytest.approx(np.sum(values[4:] ** 2) / len(genes), rel=1e-9)


@pytest.mark.parametrize(
    ("options", "build"),
    [
        ("", lambda: spca.huber_pca(X, 2)),
        ("--fit geometric -k 3", lambda: spca.geometric_pca(X, 3)),
        ("--fit truncated", lambda: spca.robust_pca(X, 2, loss=spca.Truncated())),
        ("--fit cauchy", lambda: spca.robust_pca(X, 2, loss=spca.Cauchy())),
        ("--fit geman-mcclure", lambda: spca.robust_pca(X, 2, loss=spca.GemanMcClure())),
        ("--fit gaussian", lambda: spca.probabilistic_pca(X, 2, model="gaussian")),
        ("--fit student", lambda: spca.probabilistic_pca(X, 2, model="student")),
        ("--fit heteroscedastic", lambda: spca.probabilistic_pca(X, 2, model="heteroscedastic")),
        (
            "--penalty smooth-l1 --weight .1",
            lambda: spca.huber_pca(X, 2, penalty=spca.SmoothL1(0.1)),
        ),
        (
            "--penalty smooth-l21 --weight .1",
            lambda: spca.huber_pca(X, 2, penalty=spca.SmoothL21(0.1)),
        ),
        (
            "--penalty smooth-l0 --weight .1",
            lambda: spca.huber_pca(X, 2, penalty=spca.SmoothL0(0.1)),
        ),
        ("--penalty l1 --weight .1", lambda: spca.huber_pca(X, 2, penalty=spca.L1(0.1))),
        ("--penalty l21 --weight .1", lambda: spca.huber_pca(X, 2, penalty=spca.L21(0.1))),
    ],
)
def test_options_name_the_librarys_problem(final_cost, options, build):
    expected = spca.solve(build(), start="spherical").cost
    assert final_cost("x.npy", *options.split(), "--start", "spherical") == pytest.approx(expected)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(X),
        X.astype(">f8"),
        X.astype(np.float16),
        X.astype(np.float32),
        (10 * X).astype(np.int8),
        X > 0,
        X[:, :4] + 1j * X[:, 4:],
        X.reshape(20, 4, 4),
    ],
    ids=lambda array: f"{array.dtype}-{array.ndim}d",
)
def test_arrays_as_people_save_them(final_cost, array):
    np.save("odd.npy", array)
    expected = spca.solve(spca.geometric_pca(array + np.zeros(1), 2)).cost
    assert final_cost("odd.npy", "--fit", "geometric") == pytest.approx(expected, rel=1e-5)


def test_a_table_gives_what_its_array_does(folder, final_cost):
    pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    rows = [f"s{i};" + ";".join(map(repr, row)) for i, row in enumerate(X.tolist())]
    (folder / "x.csv").write_text(
        "\n".join(["id;" + ";".join("abcdefgh"), *rows]).replace(".", ",")
    )
    assert final_cost("x.csv") == pytest.approx(final_cost("x.npy"), rel=1e-12)
    assert final_cost("x.csv", "--ignore", "h") == pytest.approx(
        spca.solve(spca.huber_pca(X[:, :7], 2)).cost
    )


def test_an_array_needs_no_extra_and_stays_on_disk(final_cost, monkeypatch):
    for name in ("pandas", "pyarrow", "openpyxl"):
        monkeypatch.setitem(sys.modules, name, None)
    seen = []
    monkeypatch.setitem(
        cli.compare.FITS, "huber", lambda X, k, penalty: seen.append(X) or spca.huber_pca(X, k)
    )
    final_cost("x.npy")
    assert isinstance(seen[0], np.memmap)


def test_a_budget_and_a_target_stop_the_runs(final_cost):
    least, first = final_cost("x.npy"), final_cost("x.npy", "--max-cpu-seconds", "0")
    middle = (least + first) / 2
    assert least * (1 + 1e-9) < final_cost("x.npy", "--target", str(middle)) <= middle < first


def test_a_bad_out_is_found_before_the_problem_is_built(folder, refusal):
    (folder / "mine.py").write_text("open('built', 'w').close()")
    assert "--out" in refusal("mine.py", "--out", "x.npy/below")
    assert not (folder / "built").exists()


def test_the_study_command_writes_its_files_and_resumes(folder, capsys):
    options = "--family sparse-pca -p 20 30 -k 2 --weight .5 --methods soc,slpg --relative-to best"
    words = ["study", "--quick", *options.split()]
    cli.main(words)
    first, out = capsys.readouterr().out, folder / "results/sparse-pca"
    assert "p = 30, k = 2, weight = 0.5" in first and "Start: subgradient" in first
    assert (out / "table.txt").read_text(encoding="utf-8") in first
    assert len(list(csv.DictReader((out / "runs.csv").read_text().splitlines()))) == 2 * 2 * 2
    assert {"table.csv", "table.tex", "profile.pdf", "curves.png"} < {f.name for f in out.iterdir()}
    assert "|f*|" in first and b"/Type3" not in (out / "profile.pdf").read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cli.study, "_save", lambda *_: None)
        cli.main(words)
        again = capsys.readouterr().out
        for version, reuse, count in [("98", ["--reuse"], 8), ("99", ["--reuse", "soc"], 4)]:
            patch.setattr(spca, "__version__", version)
            cli.main([*words, *reuse])
            assert f"Reused {count} of 8" in capsys.readouterr().out
    assert again != again.replace("Reused 8 of 8 runs.\n", "") == first  # the times too
    (out / "table.tex").write_text("my own table")
    with pytest.raises(SystemExit, match="2"):
        cli.main(words)
    assert "table.tex was not written by this command" in capsys.readouterr().err


@pytest.mark.parametrize("family", ["dictionary", "dpcp"])
def test_a_family_with_a_map_gets_the_methods_that_apply(family, monkeypatch):
    saved = []
    monkeypatch.setattr(cli.study, "_save", lambda found, *_: saved.append(found))
    cli.main(["study", "--quick", "--family", family, "--instances", "1"])
    records = {record["method"]: record for record in saved[0].records}
    assert {"auto", "radmm", "subgradient", "madmm"} <= set(records)
    assert all(0 <= record["gap"] < 1 for record in records.values())


def test_compare_replaces_only_its_own_files(folder, refusal, final_cost):
    (folder / "results").mkdir()
    for name in ("compare.csv", "compare.png"):
        (mine := folder / "results" / name).write_bytes(b"Software\0Matplotlib")
        assert f"{name} was not written" in refusal("x.npy", *QUICK)
        final_cost("x.npy", "--overwrite")
        mine.unlink()


@pytest.mark.skipif(sys.platform == "win32", reason="it needs pipes that children inherit")
def test_the_workers_of_a_killed_study_end_with_it(folder):
    words = "study --family sparse-pca -p 30 -k 2 --weight 1 --methods slpg --instances 5000"
    line = [sys.executable, "-m", "stiefel_spca", *words.split(), "--jobs", "2"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as command:
        while not any(folder.glob("results/*/runs/*.npz")):
            assert command.poll() is None
            time.sleep(0.05)
        command.kill()
        command.communicate(timeout=20)  # the pipe stays open while any worker lives


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-p 20", "go together"),
        ("-p 4 -k 5 --weight 1", "-k"),
        ("-p 4 -k 2 --weight nan", "--weight"),
        ("--family dpcp -p 4 -k 2 --weight 1", "has no weight"),
        ("--instances 0", "--instances"),
        ("--gap -1", "--gap"),
        ("--jobs 0", "--jobs"),
        ("--methods simplex", "simplex"),
        ("--out x.npy", "--out"),
    ],
)
def test_a_bad_study_takes_one_line_and_leaves_nothing(folder, capsys, words, cause):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["study", *words.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not (folder / "results").exists()


def test_a_problem_file(folder, final_cost):
    (folder / "mine.py").write_text(
        "import numpy as np, stiefel_spca as spca\n"
        "def build(): return spca.geometric_pca(np.diag([3., 2, 1]), 1, center=False)"
    )
    assert final_cost("mine.py") == pytest.approx(5 / 3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.npy", "missing.npy is not a file"),
        (". -k 2", "not a file"),
        ("x.npy -k 9", "k=9"),
        ("x.npy -k 0", "k=0"),
        ("x.npy -k two", "-k"),
        ("x.npy --fit lasso", "geometric"),
        ("x.npy --penalty l1", "--weight"),
        ("x.npy --weight 1", "--penalty"),
        ("x.npy --penalty smooth-l1 --weight -1", "weight"),
        ("x.npy --methods mm,simplex", "simplex"),
        ("x.npy --repeats 0", "repeats=0"),
        ("x.npy --seed -1", "seed"),
        ("x.npy --out x.npy", "--out"),
        ("x.npy --out x.npy/below", "--out"),
        ("x.npy --penalty l1 --weight nan", "--weight=nan is not valid; pass a finite number"),
        ("x.npy --target nan", "target=nan"),
        ("x.npy --max-cpu-seconds -1", "max_cpu_seconds"),
        ("x.npy --start subgradient", "exact penalty"),
        ("--sheet one", "--sheet"),
        ("x.npy --frobnicate", "--frobnicate"),
    ],
)
def test_a_bad_option_takes_one_line(refusal, words, cause):
    assert cause in refusal(*words.split())


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.where(np.arange(8) == 3, np.nan, X), "nan"),
        (X[0], "(8,)"),
        (X[:0], "(0, 8)"),
        (X.reshape(20, 2, 8), "(20, 2, 8)"),
        (np.array([["a", "b"], ["c", "d"]]), "number"),
        (np.zeros((3, 3), [("x", float), ("y", float)]), "dtype"),
    ],
)
def test_a_bad_array_takes_one_line(refusal, array, cause):
    np.save("bad.npy", array)
    assert cause in refusal("bad.npy").lower()


def test_a_file_that_is_no_array_takes_one_line(folder, refusal):
    np.savez("archive.npz", X=X)
    (folder / "empty.npy").touch()
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:500])
    for name in ["empty.npy", "cut.npy"]:
        assert f"{name}: it is not a .npy array" in refusal(name)
    assert "archive.npz: .npz files are not read" in refusal("archive.npz")


def test_an_array_of_objects_is_refused_unread(folder, refusal):
    class LeavesAMark:
        def __reduce__(self):
            return (folder / "unpickled").touch, ()

    np.save("objects.npy", np.array([[LeavesAMark()]]))
    assert "array of numbers" in refusal("objects.npy")
    assert not (folder / "unpickled").exists()


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("x = 1", [], "must define build()"),
        ("def build(): return 1 / 0", [], "ZeroDivisionError"),
        ("def build(:", [], "SyntaxError"),
        ("", ["-k", "3"], "drop -k"),
    ],
)
def test_a_bad_problem_file_takes_one_line(folder, refusal, source, options, cause):
    (folder / "mine.py").write_text(source)
    assert cause in refusal("mine.py", *options)
