"""Checking and centring input, and the one pass over it."""

from stiefel_spca.data.blocks import Block, Projection
from stiefel_spca.data.covariance import Covariance
from stiefel_spca.data.layout import Layout
from stiefel_spca.data.prepare import prepare
from stiefel_spca.data.table import Table

__all__ = [
    "Block",
    "Covariance",
    "Layout",
    "Projection",
    "Table",
    "prepare",
]
