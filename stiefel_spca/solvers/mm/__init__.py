"""Accelerated majorisation-minimisation. `method.py` chooses among its kinds of step."""

from stiefel_spca.solvers.mm.method import approach_of, mm

__all__ = ["approach_of", "mm"]
