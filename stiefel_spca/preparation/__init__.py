"""From what users pass to the table that a fit sees, and the transform that leads there."""

from stiefel_spca.preparation.steps import Prepared, prepare
from stiefel_spca.preparation.transform import Transform

__all__ = ["Prepared", "Transform", "prepare"]
