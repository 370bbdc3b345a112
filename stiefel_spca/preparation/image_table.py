"""Colour images as quaternion samples: each column of each image is one."""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from stiefel_spca.algebra import QUATERNION, Array
from stiefel_spca.checks import finite_array, numeric_array, whole_number
from stiefel_spca.data.blocks import DenseBlock
from stiefel_spca.data.covariance import condensed
from stiefel_spca.data.table import LocalTable, Table
from stiefel_spca.preparation.inputs import with_weights
from stiefel_spca.preparation.steps import Prepared, check_spread
from stiefel_spca.preparation.transform import Transform

_BLOCK_NUMBERS = 2**17


class ImageTable(LocalTable):
    """The h·n columns of (h, m, n, 3 or 4) images less a centre image, a few images at a time."""

    def __init__(self, images: Array, center: Array | None = None) -> None:
        count, height, breadth, _ = images.shape
        super().__init__(count * breadth, height, QUATERNION, float)
        self.images = images
        self.center = center
        self._step = max(1, _BLOCK_NUMBERS // (breadth * self.width))
        self.block_count = math.ceil(count / self._step)

    def shifted(self, center: Array | None, *, keep: bool = False) -> Self:
        """These images less an (m, n, channels) image."""
        return self._with(center=center)

    def block(self, index: int) -> DenseBlock:
        first = index * self._step
        images = self.images[first : first + self._step]
        count, height, breadth, channels = images.shape
        rows = np.zeros((count, breadth, height, 4))
        pixels = rows.swapaxes(1, 2)[..., 4 - channels :]
        np.subtract(images, 0.0 if self.center is None else self.center, out=pixels, dtype=float)
        span = slice(first * breadth, (first + count) * breadth)
        return DenseBlock(rows.reshape(-1, self.width), span)

    def by_image(self) -> Iterator[tuple[slice, Array]]:
        """Each block as the images that it covers, and their real (images, n, 4m) columns."""
        for index in range(self.block_count):
            columns = self.block(index).rows.reshape(-1, self.images.shape[2], self.width)
            yield slice(index * self._step, (index + 1) * self._step), columns


def prepare_images(
    X: Any, k: Any, center: Any, real_part: bool, sample_weight: Any = None
) -> Prepared:
    """Check and centre images, and condense their columns to a few with the same S."""
    k = whole_number(k, "k")
    images = read_images(X, real_part)
    if k > images.shape[1]:
        raise ValueError(
            f"k={k} exceeds the image height of {images.shape[1]} pixels: each component is one "
            "column of pixels, so lower k"
        )
    mean = mean_image(images, "X")
    breadth = images.shape[2]
    table: Table = ImageTable(images)
    if sample_weight is not None:
        per_image = with_weights(ImageTable(images[:, :, :1]), sample_weight, X)
        mean = np.einsum("h,h...->...", per_image.weights / len(images), images)
        table = table.weighted(np.repeat(per_image.weights, breadth), per_image.count * breadth)
    shift = _center_image(center, mean)
    if len(images) == 1 and np.array_equal(shift, mean) and mean.any():
        raise ValueError("X holds one image, which equals the mean image; pass center=False")
    table = table.shifted(shift)
    check_spread(table, float(np.linalg.norm(shift)) / breadth**0.5)
    if table.n > table.width:
        table = condensed(table)
    return Prepared(table, Transform(QUATERNION, shift), None)


def read_images(X: Any, real_part: bool) -> Array:
    """X as an (h, m, n, channels) array, uncopied where possible."""
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object):
        X = list(X)
        for index, image in enumerate(X):
            if np.shape(image) != np.shape(X[0]):
                raise ValueError(
                    f"X has images of mixed sizes: image 0 has shape {np.shape(X[0])} and image "
                    f"{index} has {np.shape(image)}; resize and convert them all to one shape"
                )
    images = numeric_array(X, "X")[0]
    if images.dtype.kind == "c":
        raise ValueError("X is complex; pass real pixel values")
    fault = _shape_fault(images.shape, 4 if real_part else 3)
    if fault is not None:
        raise ValueError(f"X has shape {images.shape}: {fault}")
    return images


def _shape_fault(shape: tuple[int, ...], channels: int) -> str | None:
    wanted = f"pass images of shape (h, m, n, {channels})"
    if 0 in shape:
        return f"it is empty; {wanted}"
    if len(shape) == 3 and shape[2] in (3, 4):
        return f"that is a single image; {wanted}, as X[None]"
    if len(shape) == 3 or (len(shape) == 4 and shape[3] == 1):
        return f"these are grey images; {wanted}, or use elastic_net_pca on their columns"
    if len(shape) != 4:
        return wanted
    if shape[3] == channels:
        return None
    if shape[3] == 4:
        return (
            "these look like RGBA images; drop the alpha channel with X[..., :3], or fit with "
            "real_part=True if the four are the parts along 1, i, j, k"
        )
    if shape[3] == 3:
        return "these are RGB images, but real_part=True asks for four quaternion parts"
    if shape[1] in (3, 4):
        return "the channels come first; put them last with np.moveaxis(X, 1, -1)"
    if shape[1] == 1:
        return f"these are grey images with the channel first; {wanted}"
    return wanted


def _center_image(center: Any, mean: Array) -> Array:
    if isinstance(center, bool | np.bool_):
        return mean if center else np.zeros_like(mean)
    if np.shape(center) != mean.shape or np.iscomplexobj(center):
        raise ValueError(
            f"center is not valid; pass True, False or a real image of shape {mean.shape}"
        )
    return finite_array(center, "center")


def mean_image(images: Array, argument: str) -> Array:
    """The mean image, unless some pixel is NaN or inf."""
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.asarray(images.mean(axis=0, dtype=float))
    if np.isfinite(mean).all():
        return mean
    for index, image in enumerate(images):
        for row, column, _ in np.argwhere(~np.isfinite(image)):
            raise ValueError(
                f"{argument} holds NaN or inf in image {index}, at row {row}, column {column}; "
                "replace it or drop that image"
            )
    raise ValueError(f"{argument} holds numbers so large that their sums overflow; rescale it")
