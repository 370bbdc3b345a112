"""The functions that build a `Problem`."""

from stiefel_spca.factories.costs import custom_problem, quadratic_problem
from stiefel_spca.factories.elastic_net import elastic_net_pca, quaternion_pca_2d
from stiefel_spca.factories.least_squares import geometric_pca
from stiefel_spca.factories.probabilistic import probabilistic_pca
from stiefel_spca.factories.robust import huber_pca, robust_pca
from stiefel_spca.factories.score_norms import dual_pca, l1_pca, orthogonal_dictionary

__all__ = [
    "custom_problem",
    "dual_pca",
    "elastic_net_pca",
    "geometric_pca",
    "huber_pca",
    "l1_pca",
    "orthogonal_dictionary",
    "probabilistic_pca",
    "quadratic_problem",
    "quaternion_pca_2d",
    "robust_pca",
]
