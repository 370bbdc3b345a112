"""The files in which users keep tables. The `tables` extra is imported when one is read."""

from stiefel_spca.cli.tables.reader import read_table
from stiefel_spca.cli.tables.sheet import Sheet

__all__ = ["Sheet", "read_table"]
