"""Tables in every storage, the one pass over them, and their principal axes."""

from stiefel_spca.data.blocks import Block, Projection
from stiefel_spca.data.covariance import Covariance
from stiefel_spca.data.table import Table

__all__ = ["Block", "Covariance", "Projection", "Table"]
