"""The manual's examples run, its links lead somewhere, and its tables agree with the code."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot

import stiefel_spca as spca
from stiefel_spca import estimators

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (spca, estimators)
    for name in module.__all__
}
PYTHON = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"```.*?```|`[^`]*`", re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)")


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if PYTHON.search(text)])
def test_examples_run_in_order(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    request.addfinalizer(lambda: pyplot.close("all"))
    text, namespace = PAGES[page], {"__name__": "__main__"}
    for block in PYTHON.finditer(text):
        # Leading blank lines make a traceback point at the page's own line.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_files(page):
    targets = LOCAL_LINK.findall(CODE.sub("", PAGES[page]))
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example_and_a_place_in_the_reference(name):
    assert re.search(r"Examples\n *-+\n.*>>> ", PUBLIC[name].__doc__, re.DOTALL)
    assert any(f":: {name}\n" in text for page, text in PAGES.items() if "reference/" in page)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_references_of_a_public_name_are_in_the_bibliography(name):
    section = re.search(r"References\n *-+\n(.*?)\n *Examples\n", PUBLIC[name].__doc__, re.DOTALL)
    entries = PAGES["docs/bibliography.md"].split("\n- ")
    for reference in section[1].strip().split("\n\n") if section else []:
        author, year = re.match(r" *([^,]+),.*?(\(\d{4}\))", reference, re.DOTALL).groups()
        assert any(entry.startswith(author) and year in entry for entry in entries), reference


def test_the_table_of_parameters_is_that_of_real_results():
    n, p, k = 40, 12, 2
    X, _ = spca.spiked_data(n, p, k, snr=50, nonzeros=5, seed=0)
    images = np.random.default_rng(0).random((4, p, 3, 3))
    factories = [spca.geometric_pca, spca.huber_pca, spca.robust_pca, spca.elastic_net_pca]
    problems = {factory.__name__: factory(X, k) for factory in factories}
    for model in ("gaussian", "student", "tyler", "heteroscedastic"):
        problems[model] = spca.probabilistic_pca(X, k, model=model)
    problems["quaternion_pca_2d"] = spca.quaternion_pca_2d(images, k)
    problems["quadratic_problem"] = spca.quadratic_problem(X.T @ X, k)
    problems["custom_problem"] = spca.custom_problem(lambda U: ((X @ U) ** 2).sum(), p, k)
    results = {name: spca.solve(problem, tol=1e-2) for name, problem in problems.items()}
    results["trex_pca"] = spca.trex_pca(X, k, seed=0)

    found = set()
    for name, result in results.items():
        shapes = {(): "()", (n,): "(n,)", (k,): "(k,)", result.loadings.shape: "like the loadings"}
        found |= {(key, name, shapes[np.shape(value)]) for key, value in result.parameters.items()}
    rows = re.findall(
        r"^\| `(\w+)` \| (.*?) \| (.*?) \|", PAGES["docs/parameters.md"], re.MULTILINE
    )
    assert found == {
        (key, name, shape) for key, after, shape in rows for name in re.findall(r"\w+", after)
    }


def test_the_table_of_pairings_is_current():
    pytest.importorskip("dask")
    page = runpy.run_path(str(ROOT / "docs" / "pairings.py"))["page"]
    assert PAGES["docs/pairings.md"] == page(), "run python docs/pairings.py"
