"""Large tables whose spectra fall slowly, as those of real data do."""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from support.faces import read_faces, simulated_faces
from support.recovery import Array


def faces(path: Path | None, quick: bool) -> Array:
    """A row for each picture; simulated ones without a file."""
    images = (
        read_faces(path) if path else simulated_faces(*((4, 6) if quick else (50, 32)))
    ).images
    return np.reshape(images, (len(images), -1)).astype(float)


def patches(quick: bool) -> Array:
    """Patches of 12×12 pixels from scikit-learn's photograph china.jpg."""
    side, count = (3, 600) if quick else (12, 20_000)
    found = extract_patches_2d(
        load_sample_image("china.jpg"), (side, side), max_patches=count, random_state=0
    )
    return found.reshape(count, -1).astype(float)


def counts(quick: bool) -> sparse.csr_array:
    """log(1 + counts), simulated from 30 factors as for single cells, with about 7% stored."""
    (n, p), rng = (200, 60) if quick else (20_000, 2000), np.random.default_rng(0)
    W, H = rng.gamma(0.3, size=(n, 30)), rng.gamma(0.1, size=(30, p)) * rng.lognormal(size=p)
    H *= 0.08 / (W.mean(axis=0) @ H).mean()
    strips = (np.log1p(rng.poisson(part @ H)) for part in np.array_split(W, 20))
    return sparse.vstack(list(map(sparse.csr_array, strips)), format="csr")
