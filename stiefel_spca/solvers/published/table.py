"""The published methods by name, with what each needs."""

from stiefel_spca.solvers.needs import (
    COMPOSITE,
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
from stiefel_spca.solvers.published.madmm import madmm
from stiefel_spca.solvers.published.manpg import manpg, manpg_ada
from stiefel_spca.solvers.published.newton import newton
from stiefel_spca.solvers.published.procrustes_mm import procrustes_mm
from stiefel_spca.solvers.published.projected_gradient import projected_gradient
from stiefel_spca.solvers.published.radmm import radmm
from stiefel_spca.solvers.published.reweighted import fixed_point, quadratic_mm
from stiefel_spca.solvers.published.rpn_cg import rpn_cg
from stiefel_spca.solvers.published.slpg import slpg
from stiefel_spca.solvers.published.soc import soc
from stiefel_spca.solvers.published.subgradient import subgradient

NOTHING_SMOOTH = Need("a penalty with no smooth part", lambda m: not m.smooth)
REAL_L1 = Need(
    "L1 on at most 50 real loadings, and a Hessian",
    lambda m: m.exact is not None and m.exact.is_plain and m.k <= 50 and m.fit.has_hessian,
)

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
    "radmm": Method(radmm, (COMPOSITE,), usual=False),
    "madmm": Method(madmm, (COMPOSITE,), usual=False),
    "rpn-cg": Method(rpn_cg, (REAL_L1,), usual=False),
    "slpg": Method(slpg, (EXACT,), usual=False),
    "subgradient": Method(subgradient, (COMPOSITE,), usual=False),
}
