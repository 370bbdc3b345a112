"""Fits to a PyTorch tensor: what they leave to the host, and their speed on a GPU if there is one.

The first part needs no GPU. The host's memory then stands in for one, and the time within PyTorch's
own operations is left out.
"""

import importlib.util
import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import subspace_angles
from sklearn import config_context
from sklearn.datasets import load_sample_images
from sklearn.decomposition import PCA
from threadpoolctl import threadpool_limits

import stiefel_spca as spca
from stiefel_spca import devices
from support.measure import Row, timed
from support.recovery import Array

TOL = 1e-5  # the default of `solve` in single precision
RIGHT_DEGREES = 0.01
LARGE = 2**21  # numbers in an array that takes noticeable time to free
FITS = {
    "plain": spca.geometric_pca,
    "Huber": spca.huber_pca,
    "robust": spca.robust_pca,
    "SmoothL1": partial(spca.geometric_pca, penalty=spca.SmoothL1(1e-3)),
}
# Each of these makes the host wait for numbers. So does indexing by a mask.
FETCHES = {"numpy", "cpu", "item", "tolist", "__bool__", "__float__", "__int__", "__index__"}
SHAPES_FROM_DATA = {"nonzero", "bincount"}


@dataclass
class Traffic:
    """What a fit asked of the device."""

    transfers: int = 0
    bytes_to_host: int = 0
    device_seconds: float = 0.0


def patches(count: int, side: int) -> Array:
    """Colour patches of scikit-learn's two photographs and their mirror images, from 0 to 1."""
    photos = np.array(load_sample_images().images)
    windows = sliding_window_view(np.concatenate([photos, photos[:, :, ::-1]]), (side,) * 2, (1, 2))
    chosen = np.random.default_rng(0).choice(np.prod(windows.shape[:3]), count, replace=False)
    rows = windows[np.unravel_index(chosen, windows.shape[:3])]
    return rows.reshape(count, -1) / np.float32(255)


def degrees(a: Array, b: Array) -> float:
    return float(np.degrees(subspace_angles(a, b).max()))


def fitted(name: str, X: Any, k: int) -> spca.Result:
    return spca.solve(FITS[name](X, k))


def metered(torch: Any, traffic: Traffic) -> Any:
    """The context in which every call of PyTorch is timed, and every transfer counted."""
    # Arrays are dropped within the timed calls, since to free a device's memory is not host work.
    recent: deque[Any] = deque(maxlen=12)

    class Meter(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, function: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            name = getattr(function, "__name__", "")
            is_masked = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
            traffic.transfers += name in FETCHES or name in SHAPES_FROM_DATA or is_masked
            traffic.bytes_to_host += args[0].nbytes if name in FETCHES else 0
            began = time.perf_counter()
            outcome = function(*args, **(kwargs or {}))
            if isinstance(outcome, torch.Tensor) and outcome.numel() > LARGE:
                recent.append(outcome)
            traffic.device_seconds += time.perf_counter() - began
            return outcome

    return Meter()


def host_share(torch: Any, X: Array, k: int, name: str) -> Iterator[Row]:
    """The targets that any machine can check, for one fit."""
    tensor = torch.from_numpy(X).to("cuda" if torch.cuda.is_available() else "cpu")
    traffic = Traffic()
    with mock.patch.object(devices, "_HOST", "no device"), metered(torch, traffic):
        seconds, found = timed(partial(fitted, name, tensor, k), clock=time.perf_counter)
    case = f"{name}, k {k}"
    host_seconds = seconds - traffic.device_seconds
    yield Row(
        f"{case}: seconds on the host", host_seconds, at_most=0.15 if name == "plain" else 0.6
    )
    yield Row(
        f"{case}: sizes of X sent to the host", traffic.bytes_to_host / X.nbytes, at_most=0.05
    )
    yield Row(f"{case}: transfers", traffic.transfers, at_most=500)

    problem = FITS[name](X, k)
    expected = spca.solve(problem)
    with warnings.catch_warnings(action="ignore", category=spca.ConvergenceWarning):
        judged = spca.solve(problem, start=found.point, max_iterations=0)
    detail = (
        f"{degrees(found.loadings, expected.loadings):.1g}° from NumPy's fit, "
        f"cost {abs(found.cost / expected.cost - 1):.0e} from it"
    )
    yield Row(f"{case}: stationarity in NumPy's problem", judged.stationarity, detail, at_most=TOL)


def peers(torch: Any, X: Any, k: int) -> dict[str, Callable[[], Any]]:
    """Ways to the (p, k) principal axes of a tensor."""

    def by_covariance(dtype: Any) -> Any:
        return torch.linalg.eigh(torch.cov(X.to(dtype).T))[1][:, -k:]

    def by_sklearn(solver: str) -> Any:
        with config_context(array_api_dispatch=True):
            return PCA(k, svd_solver=solver).fit(X).components_.T

    def by_lowrank(iterations: int) -> Any:
        return torch.pca_lowrank(X, q=min(2 * k + 10, X.shape[1]), niter=iterations)[2][:, :k]

    found = {
        "covariance in double": partial(by_covariance, torch.float64),
        "covariance in single": partial(by_covariance, torch.float32),
    }
    found |= {f"pca_lowrank, {count} steps": partial(by_lowrank, count) for count in (2, 4, 8)}
    if os.environ.get("SCIPY_ARRAY_API") == "1":  # scikit-learn takes no tensor without it
        solvers = "covariance_eigh", "full"
        found |= {f"scikit-learn, {solver}": partial(by_sklearn, solver) for solver in solvers}
    return found


def races(torch: Any, tensor: Any, k: int) -> Iterator[Row]:
    """The targets for a GPU, in wall time after one run that is not timed."""
    clock, X = devices.DeviceClock(tensor[:0]), devices.to_host(tensor)

    def warm_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
        work()
        return timed(work, 3, clock)

    runs = {name: warm_seconds(work) for name, work in peers(torch, tensor, k).items()}
    exact = devices.to_host(runs["covariance in double"][1])
    right = {
        name: seconds
        for name, (seconds, axes) in runs.items()
        if degrees(devices.to_host(axes), exact) <= RIGHT_DEGREES
    }
    fastest = min(right, key=right.__getitem__)
    seconds, result = warm_seconds(partial(fitted, "plain", tensor, k))
    detail = f"{seconds:.3f} s, {degrees(result.loadings, exact):.1g}° off; {fastest}"
    yield Row(
        f"plain, k {k}: times faster than any right peer", right[fastest] / seconds, detail, 1
    )
    for name in ("Huber", "robust", "SmoothL1"):
        seconds = warm_seconds(partial(fitted, name, tensor, k))[0]
        on_host = timed(partial(fitted, name, X, k), clock=clock)[0]
        yield Row(f"{name}, k {k}: seconds", seconds, at_most=1)
        yield Row(f"{name}, k {k}: times faster than the CPU's cores", on_host / seconds, "", 20)


def run(quick: bool) -> Iterator[Row]:
    if importlib.util.find_spec("torch") is None:
        print("  not measured, as PyTorch is not installed")
        return
    import torch

    counts = (2,) if quick else (10, 50)
    X = patches(600, 3) if quick else patches(500_000, 12)
    for k in counts:
        for name in FITS:
            yield from host_share(torch, X, k, name)
    if not torch.cuda.is_available():
        print("  the targets for a GPU were not measured, as there is none")
        return
    print(f"  on {torch.cuda.get_device_name()}, beside {os.cpu_count()} CPU cores")
    tensor = torch.from_numpy(X if quick else patches(1_000_000, 16)).cuda()
    with threadpool_limits(os.cpu_count()):
        for k in counts:
            yield from races(torch, tensor, k)
