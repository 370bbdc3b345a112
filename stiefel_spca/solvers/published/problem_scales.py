"""The scales of a problem, from which the baselines for exact penalties take default steps."""

from typing import NamedTuple

import numpy as np

from stiefel_spca.models.model import Model
from stiefel_spca.models.penalties.terms import ProxTerm
from stiefel_spca.models.starts import lipschitz

_UNDER_A_MAP = 3  # the default ρ‖A‖², in units of the penalty's curvature


class Scales(NamedTuple):
    """The exact penalty, and curvatures in the units of the cost."""

    term: ProxTerm  # of U, or of AU
    lipschitz: float  # L, of the smooth gradient
    penalty: float  # of a column with equal entries: λ√p under L1; under a map, of a random one
    gain: float = 1.0  # ‖A‖²
    rho: float = 0.0  # the default weight of the augmented term in a splitting method


def scales(model: Model) -> Scales:
    """The scales of a model. One that would be zero is taken from another, except L under a map."""
    field, p, k = model.field, model.p, model.k
    term, mapped = model.exact, model.mapped
    fit = lipschitz(model)
    columns = k * field.multiplicity
    if mapped is not None:
        penalty = max(mapped.typical[0] / columns, 1e-4 * fit) or 1.0
        gain = mapped.map.squared_norm
        return Scales(mapped.outer, fit, penalty, gain, max(fit, _UNDER_A_MAP * penalty) / gain)
    assert term is not None
    even = field.from_parts(np.full((p, k, 1), p**-0.5) * np.eye(field.beta)[0])
    penalty = abs(term.value(even)) / columns
    penalty = max(penalty if np.isfinite(penalty) else fit, 1e-4 * fit) or 1.0
    return Scales(term, fit or penalty, penalty, 1.0, fit or penalty)
