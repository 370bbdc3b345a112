"""The files in which users keep tables. The `tables` extra is imported when one is read."""

from stiefel_spca.analysis.sheet import Sheet
from stiefel_spca.cli.tables.reader import read_table

__all__ = ["Sheet", "read_table"]
