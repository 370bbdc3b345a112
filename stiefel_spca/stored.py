"""What the pickles of earlier releases need: the one table of moved modules and changed fields.

`pickle.load` consults no table, so each old path is entered in `sys.modules`, as a module that
hands every name on to its new home. Results have changed more deeply, and
`results/earlier_releases.py` converts them.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

# Where the classes and functions of a module that no longer exists are now. The factories are
# among them because the settings of a study may hold one.
MOVED = {
    "data.holes.filler": "results.earlier_releases",
    "data.images": "results.earlier_releases",
    "data.layout": "results.earlier_releases",
    "diagnostics.limits": "results.earlier_releases",
    "diagnostics.check": "results.outliers",
    "manifolds.stiefel": "manifolds.geometry",
    "models.exact_penalties": "models.penalties",
    "models.factories.costs": "factories",
    "models.factories.elastic_net": "factories",
    "models.factories.probabilistic": "factories",
    "models.factories.robust": "factories",
    "models.factories.scores": "factories",
    "models.factories.subspace": "factories",
    "models.penalties.base": "models.penalties",
    "models.priors": "models.penalties",
    "preparation.pretreatment": "results.earlier_releases",
    "report.summary": "results.summary",
    "results.migration": "results.earlier_releases",
    "solvers.result": "results.result",
}

# For a class and its subclasses, the value of each field that an earlier release did not store.
ADDED: dict[str, dict[str, Any]] = {
    "Comparison": {
        "failures": {},
        "start": "unknown",
        "ranked_by": "cost",
        "_target": None,
        "_counted": False,
        "_notes": (),
    },
    "Decomposition": {"_count": float("inf")},
    "L1": {"nonnegative": False},
    "OutlierCheck": {"changed": False, "screened_out": False},
    "Study": {"_remarks": (), "_gap": 1e-4, "_relative_to": "start", "_same_minimum": False},
    "TRexPCA": {"confirm": False},
    "Summary": {"notes": ()},
    "Prior": {"_labels": None},
    "StiefelPCA": {
        "nonnegative": False,
        "cells": False,
        "groups": None,
        "inlier_fraction": 0.5,
        "total": False,
        "least": 1,
    },
}

# For a class, the fields that have a new name. One that held None takes today's default.
RENAMED = {"Transform": {"pretreatment": "steps"}}


def renamed(kind: str, state: dict[str, Any]) -> dict[str, Any]:
    """The stored fields of a class under today's names."""
    names = RENAMED.get(kind, {})
    kept = {name: value for name, value in state.items() if name not in names or value is not None}
    return {names.get(name, name): value for name, value in kept.items()}


class Stored:
    """A class whose pickles must open in every later release."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for kind in type(self).__mro__:
            if kind.__module__.startswith("stiefel_spca."):
                state = ADDED.get(kind.__name__, {}) | renamed(kind.__name__, state)
        getattr(super(), "__setstate__", vars(self).update)(state)


def _forwarded(new: str, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module(f"stiefel_spca.{new}"), name)


for _old, _new in MOVED.items():
    sys.modules[f"stiefel_spca.{_old}"] = _module = ModuleType(f"stiefel_spca.{_old}")
    vars(_module)["__getattr__"] = partial(_forwarded, _new)
