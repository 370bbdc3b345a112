"""Comparing solvers, and the synthetic data and metrics to compare them on."""

from stiefel_spca.benchmark.comparison import Comparison, compare
from stiefel_spca.benchmark.experiments import study
from stiefel_spca.benchmark.findings import Study
from stiefel_spca.benchmark.instances import compressed_modes, random_sparse_pca
from stiefel_spca.benchmark.synthetic import fraction_of_energy, spiked_data

__all__ = [
    "Comparison",
    "Study",
    "compare",
    "compressed_modes",
    "fraction_of_energy",
    "random_sparse_pca",
    "spiked_data",
    "study",
]
