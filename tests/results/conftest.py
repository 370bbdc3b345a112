from tests.plots.conftest import close_figures  # noqa: F401
