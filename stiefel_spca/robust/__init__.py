"""Robust statistics of a table: scales, cut-offs, imputation, screening and limits."""
