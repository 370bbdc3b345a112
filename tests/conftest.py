import sys
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Test processes run side by side, and spinning BLAS threads would starve one another."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def close_figures():
    """No test leaves a figure open for a later one to find."""
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture(scope="session")
def shared_data():
    """The path of a public data set that is kept beside the repository, or a skip."""

    def path_of(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"{name} is not redistributed with the project, and was not found")
        return SHARED_DATA / name

    return path_of


@pytest.fixture(params=["real", "complex", "quaternion"])
def field(request):
    return request.param
