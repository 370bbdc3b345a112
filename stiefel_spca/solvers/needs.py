"""A method, and what it may need of a problem: each need has its words, and a test for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from stiefel_spca.models.batches import sample_count
from stiefel_spca.models.fits.protocols import Quadratic, Reweighted, offered
from stiefel_spca.models.model import Model


class Need(NamedTuple):
    """`words` follow "needs" in an error message."""

    words: str
    is_met: Callable[[Model], bool]


@dataclass(frozen=True)
class Method:
    """A generator function of (evaluate, start point), or a pymanopt class."""

    solver: Any
    needs: tuple[Need, ...]
    usual: bool = True  # whether `compare` runs it unasked
    searches: bool = False  # if so it takes the whole `Start`, and states its own stationarity
    draws: bool = False  # if so its third argument is the random generator of the run's seed


MAJORISER = Need(
    "a linear majoriser of the cost",
    lambda m: m.fit.majorises and not (m.exact or m.count or m.mapped),
)
GRADIENT = Need("the gradient of a smooth cost", lambda m: m.is_smooth)
DESCENT = Need(
    f"{MAJORISER.words}, or {GRADIENT.words}", lambda m: MAJORISER.is_met(m) or m.is_smooth
)
HESSIAN = Need("a Hessian", lambda m: m.is_smooth and m.fit.has_hessian)
# Under a count, thresholding picks components that repeat one another.
SPLIT = Need(
    "a cost that splits into a smooth fit and a weighted penalty on the loadings",
    lambda m: m.fit.takes_penalties and not (m.count or m.mapped),
)
EXACT = Need("an exact penalty such as L1 on the loadings", lambda m: m.exact is not None)
COMPOSITE = Need(
    "an exact penalty such as L1, on the loadings or on a map of them",
    lambda m: (m.exact or m.mapped) is not None,
)
WEIGHTS = Need(
    "a fit with one weight per sample, complete rows, and no penalty",
    lambda m: not m.terms and offered(m.fit, Reweighted) is not None,
)
QUADRATIC = Need(
    "a quadratic fit whose matrix can be factorised",
    lambda m: offered(m.fit, Quadratic) is not None,
)
SAMPLES = Need("a fit that is a mean over rows of data", lambda m: sample_count(m) is not None)
COUNT = Need("a limit on the non-zeros or the signs of the point", lambda m: m.count is not None)
NOTHING_SMOOTH = Need("a penalty with no smooth part", lambda m: not m.smooth)
REAL_L1 = Need(
    "L1 on at most 50 real loadings, and a Hessian",
    lambda m: m.exact is not None and m.exact.is_plain and m.k <= 50 and m.fit.has_hessian,
)
