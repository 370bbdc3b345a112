"""Components that follow data which keeps coming."""

from stiefel_spca.streams.stream import Stream

__all__ = ["Stream"]
