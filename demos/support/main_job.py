"""Huber's loss with sparse loadings on real tables: the settings, and the weight of the penalty."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_breast_cancer, load_digits, load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

import stiefel_spca as spca
from support.recovery import Array


class Setting(NamedTuple):
    name: str
    X: Array
    k: int

    def __str__(self) -> str:
        return f"{self.name} {len(self.X)}×{self.X.shape[1]}, k {self.k}"


def weight_of(setting: Setting) -> float:
    """The weight at which the dense fit's loadings are charged a fifth of its cost."""
    dense = spca.solve(spca.huber_pca(setting.X, setting.k))
    moduli = np.linalg.norm(np.atleast_3d(dense.loadings), axis=2)
    return 0.2 * dense.cost / moduli.sum()


def patches(photograph: str, side: int, count: int, seed: int = 1) -> Array:
    """(count, side², 3) colours of one of scikit-learn's photographs, from 0 to 1."""
    image = load_sample_image(f"{photograph}.jpg")
    found = extract_patches_2d(image, (side, side), max_patches=count, random_state=seed)
    return found.reshape(count, -1, 3) / 255


def rows(images: Array) -> Array:
    return images.reshape(len(images), -1)


def tuned(faces: Path | None, tables: Path | None) -> list[Setting]:
    """The eight settings on which the solvers were tuned; three of them need no file."""
    china = rows(patches("china", 10, 8000))
    settings = [Setting("patches", china, 10), Setting("patches", china, 30)]
    settings.append(Setting("digits", load_digits().data / 16, 20))
    if faces and tables:
        pictures, table = rows(np.load(faces)["images"]) / 255, np.load(tables)
        settings += [Setting("faces", pictures, 10), Setting("faces", pictures, 30)]
        ranks = {"meat_nir": 5, "fermentation_ir": 6, "stocks": 6}
        settings += [Setting(name, table[name], k) for name, k in ranks.items()]
    return settings


def others(tables: Path | None, anomalies: Path | None, khan: Path | None) -> list[Setting]:
    """Further tables, small and large, to which nothing was tuned."""
    settings = [Setting("breast cancer", load_breast_cancer().data, 4)]
    settings.append(Setting("flower patches", rows(patches("flower", 6, 5000)), 8))
    if tables and anomalies and khan:
        found = {**np.load(tables), **np.load(anomalies), "khan": np.load(khan)["X_test"]}
        ranks = {"chemical_yield": 6, "student_gpa": 4, "gss_spending": 4, "commodities": 3}
        ranks |= {"athletes": 3, "ionosphere": 6, "optdigits": 12, "vowels": 4, "khan": 4}
        settings += [Setting(name, found[name].astype(float), k) for name, k in ranks.items()]
    return settings


def in_other_fields(coils: Path | None, quick: bool) -> list[Setting]:
    """Patches of 8×8 pixels: colours as quaternions and, with their file, complex MRI images."""
    colours = patches("china", *((2, 100) if quick else (8, 4000)))
    settings = [Setting("quaternion patches", np.insert(colours, 0, 0, axis=2), 2 if quick else 10)]
    if coils:
        spectra = np.fft.ifftshift(np.load(coils)["kspace"].astype(complex), axes=(1, 2))
        images, rng = np.fft.fftshift(np.fft.ifft2(spectra), axes=(1, 2)), np.random.default_rng(0)
        windows = (sliding_window_view(image, (8, 8)).reshape(-1, 64) for image in images)
        drawn = [rng.choice(each, 500, replace=False) for each in windows]
        settings.append(Setting("complex MRI patches", np.concatenate(drawn), 10))
    return settings
