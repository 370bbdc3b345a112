"""The limits for outliers."""

from stiefel_spca.diagnostics.calibration import limits_of

__all__ = ["limits_of"]
