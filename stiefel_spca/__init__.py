"""Sparse and robust PCA with orthonormal loadings, on real, complex and quaternion data."""

from stiefel_spca.algebra import from_adjoint, to_adjoint
from stiefel_spca.analysis import Analysis, analyse
from stiefel_spca.benchmark import (
    Comparison,
    Study,
    compare,
    fraction_of_energy,
    spiked_data,
    study,
)
from stiefel_spca.benchmark.instances import (
    compressed_modes,
    random_dictionary,
    random_dpcp,
    random_sparse_pca,
)
from stiefel_spca.certificates import Certificate, certify
from stiefel_spca.data import Covariance
from stiefel_spca.factories import (
    custom_problem,
    dual_pca,
    elastic_net_pca,
    geometric_pca,
    huber_pca,
    l1_pca,
    orthogonal_dictionary,
    probabilistic_pca,
    quadratic_problem,
    quaternion_pca_2d,
    robust_pca,
)
from stiefel_spca.loading import load
from stiefel_spca.manifolds import ComplexStiefel, QuaternionStiefel
from stiefel_spca.models.losses import Cauchy, GemanMcClure, Huber, Loss, Power, Truncated
from stiefel_spca.models.penalties import (
    L1,
    L21,
    Bingham,
    Cardinality,
    GroupL1,
    Langevin,
    Penalty,
    PointPenalty,
    SmoothL0,
    SmoothL1,
    SmoothL21,
)
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.result import ConvergenceWarning, Result, Status
from stiefel_spca.selection.components import choose_components
from stiefel_spca.selection.path import penalty_path
from stiefel_spca.selection.stability import stability
from stiefel_spca.selection.trex import trex_pca, trex_select
from stiefel_spca.solvers.solve import solve
from stiefel_spca.streams import Stream

__version__ = "0.4.0"

__all__ = [
    "L1",
    "L21",
    "Analysis",
    "Bingham",
    "Cardinality",
    "Cauchy",
    "Certificate",
    "Comparison",
    "ComplexStiefel",
    "ConvergenceWarning",
    "Covariance",
    "GemanMcClure",
    "GroupL1",
    "Huber",
    "Langevin",
    "Loss",
    "Penalty",
    "PointPenalty",
    "Power",
    "Problem",
    "QuaternionStiefel",
    "Result",
    "SmoothL0",
    "SmoothL1",
    "SmoothL21",
    "Status",
    "Stream",
    "Study",
    "Truncated",
    "analyse",
    "certify",
    "choose_components",
    "compare",
    "compressed_modes",
    "custom_problem",
    "dual_pca",
    "elastic_net_pca",
    "fraction_of_energy",
    "from_adjoint",
    "geometric_pca",
    "huber_pca",
    "l1_pca",
    "load",
    "orthogonal_dictionary",
    "penalty_path",
    "probabilistic_pca",
    "quadratic_problem",
    "quaternion_pca_2d",
    "random_dictionary",
    "random_dpcp",
    "random_sparse_pca",
    "robust_pca",
    "solve",
    "spiked_data",
    "stability",
    "study",
    "to_adjoint",
    "trex_pca",
    "trex_select",
]
