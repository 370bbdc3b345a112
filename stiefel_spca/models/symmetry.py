"""The invariances of a cost."""

from enum import IntEnum


class Symmetry(IntEnum):
    """Changes of U that leave a cost as it is; each level includes those below."""

    NONE = 0
    PHASE = 1  # multiplying each column, on the right, by a number of modulus 1
    PERMUTATION = 2  # reordering the columns
    ROTATION = 3  # any unitary matrix on the right: the cost depends on the span alone
