"""The files in which users keep tables. The `tables` extra is imported when one is read."""

from stiefel_spca.cli.tables.sheet import Sheet, read_table

__all__ = ["Sheet", "read_table"]
