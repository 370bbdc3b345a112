"""A study's folder that holds the runs of a user's own methods.

`v2/own-study` was written at commit 8f2a0a1, and `v3/own-study` at ccdfa15, both under Python 3.11
by running this file with the folder's name. The functions must stay as they are, since those
versions named each run after the bytecode of its method.
"""

import sys
from pathlib import Path

import numpy as np

import stiefel_spca as spca

STEP = 0.5


def build(weight, seed):
    return spca.random_sparse_pca(12, 2, weight, seed)


def step(problem, point, length):
    moved = problem.prox(point - length * problem.smooth_gradient(point), length)
    left, _, right = np.linalg.svd(moved, full_matrices=False)
    return left @ right


def mine(problem, point):
    for _ in range(3):
        point = step(problem, point, STEP / problem.lipschitz)
        yield point


class Yours:
    def __call__(self, problem, point):
        yield step(problem, point, 0.01)


GRID = {"weight": 0.5}
METHODS = {"mine": mine, "yours": Yours(), "short": ("slpg", {"max_iterations": 3})}

if __name__ == "__main__":
    found = spca.study(build, GRID, METHODS, instances=2, out=sys.argv[1])
    found.to_csv(Path(sys.argv[1]) / "runs.csv", runs=True)
