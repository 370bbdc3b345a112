"""Proofs of how near sparse components are to the best possible."""

from stiefel_spca.certificates.certificate import Certificate, certify

__all__ = ["Certificate", "certify"]
