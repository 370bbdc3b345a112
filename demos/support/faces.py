"""Colour faces from a file or a folder, a stand-in for them, and the four occlusions."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

SIZE = 32
CONDITIONS = ("clean", "black", "white", "colour squares", "picture")


class Faces(NamedTuple):
    """Images (h, m, n, 3) from 0 to 255, and whom each shows. A person's shots are in order."""

    source: str
    images: np.ndarray
    person: np.ndarray


def read_faces(path: Path) -> Faces:
    if path.is_dir():
        suffixes = Image.registered_extensions()
        files = [f for f in sorted(path.glob("*/[!.]*")) if f.suffix.lower() in suffixes]
        if not files:
            raise ValueError("it has no sub-folder with pictures; make one for each person")
        images = np.array(list(map(_picture, files)))
        person = np.array([f.parent.name for f in files])
        return Faces(path.name, images.astype(float), person)
    with np.lib.npyio.NpzFile(path) as file:
        if not {"images", "person"} <= set(file):
            raise ValueError(f"it holds {', '.join(file)}; it needs the arrays images and person")
        images, person = file["images"].astype(float), file["person"]
        order = np.argsort(file["shot"], kind="stable") if "shot" in file else slice(None)
    if images.ndim != 4 or images.shape[3] != 3 or person.shape != images.shape[:1]:
        raise ValueError(
            f"images has shape {images.shape} and person {person.shape}; pass (h, m, n, 3) and (h,)"
        )
    return Faces(path.name, images[order] * (255 if images.max() <= 1 else 1), person[order])


def _picture(file: Path) -> np.ndarray:
    with Image.open(file) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
        return np.asarray(upright.resize((SIZE, SIZE), Image.Resampling.LANCZOS))


def simulated_faces(people: int, size: int) -> Faces:
    """A smooth pattern for each person, under 15 changes of pose and light."""
    rng = np.random.default_rng(0)

    def patterns(count: int, blur: float) -> np.ndarray:
        smooth = gaussian_filter(rng.standard_normal((count, size, size, 3)), (0, blur, blur, 1))
        return smooth / smooth.std()

    person = np.repeat(np.arange(people), 15)
    changes = 25 * patterns(len(person), 3) + 5 * patterns(len(person), 0)
    images = 128 + 30 * patterns(1, 4) + 9 * patterns(people, 2)[person] + changes
    return Faces("simulated stand-in, not faces", images.clip(0, 255), person)


def occluded(images: np.ndarray, condition: str, rng: np.random.Generator) -> np.ndarray:
    """A copy in which a quarter of each image is covered, at a random place."""
    if condition == "clean":
        return images
    count, m, n, _ = images.shape
    height, width = m // 2, n // 2
    if condition == "colour squares":
        colours = rng.uniform(0, 255, (count, 4, 4, 3))
        covers = colours[:, np.arange(height) * 4 // height][:, :, np.arange(width) * 4 // width]
    elif condition == "picture":
        with get_sample_data("grace_hopper.jpg") as file, Image.open(file) as photograph:
            covers = np.asarray(photograph.resize((width, height), box=(0, 0, 160, 160)))  # a flag
    else:
        covers = np.array({"black": 0, "white": 255}[condition])
    result = images.copy()
    for image, cover in zip(
        result, np.broadcast_to(covers, (count, height, width, 3)), strict=True
    ):
        top, left = rng.integers(m - height + 1), rng.integers(n - width + 1)
        image[top : top + height, left : left + width] = cover
    return result
