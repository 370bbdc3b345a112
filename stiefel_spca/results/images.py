"""A subspace of the columns of colour images."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stiefel_spca.algebra import Array, dagger
from stiefel_spca.checks import numeric_array
from stiefel_spca.preparation.image_table import ImageTable, mean_image, read_images
from stiefel_spca.results.subspace import Subspace


@dataclass(frozen=True, eq=False)
class ImageSubspace(Subspace):
    """Carries whole images to features and back. The centre is an (m, n, channels) image."""

    def scores(self, X: Any) -> Array:
        """The features Vᴴ(X − centre), of shape (h, k, n, 4)."""
        table = self._centred(X)
        basis = self.field.embed(self.matrix)
        features = np.empty(
            (len(table.images), basis.shape[1] // 4, self.transform.center.shape[1], 4)
        )
        for span, columns in table.by_image():
            features[span] = _as_images(columns @ basis)
        return features

    def points(self, scores: Any) -> Array:
        """centre + V(VᴴV)⁺F for features F; of RGB images, its three imaginary parts."""
        features = numeric_array(scores, "scores")[0]
        _, breadth, channels = self.transform.center.shape
        shape = (self.matrix.shape[1] // 2, breadth, 4)
        if features.shape[1:] != shape or features.dtype.kind == "c" or not features.size:
            raise ValueError(
                f"scores is {features.dtype} of shape {features.shape}; pass real features of "
                f"shape (h, {', '.join(map(str, shape))}), as transform returns them"
            )
        mean_image(features, "scores")  # refuses NaN and inf
        dual = self._dual()
        images = np.empty((len(features), *self.transform.center.shape))
        for span, columns in ImageTable(features).by_image():
            images[span] = self.transform.center + _as_images(columns @ dual)[..., 4 - channels :]
        return images

    def distances(self, X: Any) -> Array:
        """‖(I − V(VᴴV)⁺Vᴴ)(X − centre)‖ of each image, over all four parts."""
        table = self._centred(X)
        basis = self.field.embed(self.matrix)
        dual = self._dual()
        residuals = (columns - columns @ basis @ dual for _, columns in table.by_image())
        return np.concatenate([np.linalg.norm(block, axis=(1, 2)) for block in residuals])

    def residuals(self, X: Any) -> Array:
        return X - self.points(self.scores(X))

    def _dual(self) -> Array:
        return self.field.embed(dagger(np.linalg.pinv(self.matrix, rtol=1e-10))).T

    def _centred(self, X: Any) -> ImageTable:
        images = read_images(X, real_part=self.transform.center.shape[2] == 4)
        if images.shape[1:] != self.transform.center.shape:
            raise ValueError(
                f"the images in X have shape {images.shape[1:]}, but those fitted had "
                f"{self.transform.center.shape}; resize them to match"
            )
        mean_image(images, "X")  # refuses NaN and inf
        return ImageTable(images, self.transform.center)


def _as_images(columns: Array) -> Array:
    """Real (h, n, 4m) columns as (h, m, n, 4) images."""
    return columns.reshape(*columns.shape[:2], -1, 4).swapaxes(1, 2)
