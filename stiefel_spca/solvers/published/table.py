"""The published methods by name, with what each needs."""

from stiefel_spca.solvers.needs import (
    EXACT,
    GRADIENT,
    HESSIAN,
    MAJORISER,
    QUADRATIC,
    WEIGHTS,
    Method,
    Need,
)
from stiefel_spca.solvers.published.amanpg import amanpg
from stiefel_spca.solvers.published.manpg import manpg, manpg_ada
from stiefel_spca.solvers.published.newton import newton
from stiefel_spca.solvers.published.procrustes_mm import procrustes_mm
from stiefel_spca.solvers.published.projected_gradient import projected_gradient
from stiefel_spca.solvers.published.radmm import radmm
from stiefel_spca.solvers.published.reweighted import fixed_point, quadratic_mm
from stiefel_spca.solvers.published.slpg import slpg
from stiefel_spca.solvers.published.soc import soc
from stiefel_spca.solvers.published.subgradient import subgradient

NOTHING_SMOOTH = Need("a penalty with no smooth part", lambda m: not m.smooth)

PUBLISHED = {
    "procrustes-mm": Method(procrustes_mm, (MAJORISER,)),
    "quadratic-mm": Method(quadratic_mm, (WEIGHTS,), usual=False),
    "fixed-point": Method(fixed_point, (WEIGHTS,), usual=False),
    "projected-gradient": Method(projected_gradient, (GRADIENT,), usual=False),
    "newton": Method(newton, (GRADIENT, HESSIAN), usual=False),
    "manpg": Method(manpg, (EXACT,), usual=False),
    "manpg-ada": Method(manpg_ada, (EXACT,), usual=False),
    "amanpg": Method(amanpg, (EXACT,), usual=False),
    "soc": Method(soc, (EXACT, QUADRATIC, NOTHING_SMOOTH), usual=False),
    "radmm": Method(radmm, (EXACT,), usual=False),
    "slpg": Method(slpg, (EXACT,), usual=False),
    "subgradient": Method(subgradient, (EXACT,), usual=False),
}
