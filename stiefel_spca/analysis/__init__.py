"""A whole analysis of a table: `analyse`, its findings, and their words, files and pages."""

from stiefel_spca.analysis.analyse import Analysis, analyse

__all__ = ["Analysis", "analyse"]
