"""The methods of a comparison or a study, and the start that they share."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stiefel_spca.models.model import Model
from stiefel_spca.models.problem import Problem
from stiefel_spca.results.result import Result
from stiefel_spca.solvers.driver.start import Start, starting_point
from stiefel_spca.solvers.solve import solve_quietly

Methods = Iterable[Any] | Mapping[str, Any] | None

# Time is the budget that is fair to cheap and costly steps alike.
_MAX_ITERATIONS = 1_000_000


class Entry(NamedTuple):
    """A method, with the options that go to `solve` beside it."""

    method: Any
    options: dict[str, Any]

    def run(self, problem: Problem, settings: Mapping[str, Any], **limits: Any) -> Result:
        """Solve under the `settings` of all methods, which its options and `limits` override."""
        arguments = {"max_iterations": _MAX_ITERATIONS, **settings, **self.options, **limits}
        return solve_quietly(problem, self.method, **arguments)

    def check(self, problem: Problem, settings: Mapping[str, Any]) -> None:
        """Raise what is wrong with the call itself. The method takes no step, so it cannot fail."""
        self.run(problem, settings, max_iterations=0)

    def warm_up(self, problem: Problem, settings: Mapping[str, Any]) -> None:
        """Pay for imports and for the problem's Lipschitz constant before the clock runs."""
        self.run(problem, settings, max_iterations=2)


def labelled(methods: Any) -> dict[str, Entry]:
    """Methods in any accepted form, by their labels."""
    if isinstance(methods, Mapping):
        named = [(str(label), entry) for label, entry in methods.items()]
    else:
        single = isinstance(methods, str) or not isinstance(methods, Iterable)
        named = [(_name_of(method), method) for method in ([methods] if single else methods)]
    if not named:
        raise ValueError("methods is empty; name at least one, such as 'auto'")

    entries = {}
    for label, entry in named:
        match entry:
            case _ if label in entries:
                raise ValueError(f"methods has {label!r} twice; label each one in a dict")
            case (_, {"start": _}):
                raise ValueError(f"methods[{label!r}] has its own start; pass one start for all")
            case (method, Mapping() as options):
                entries[label] = Entry(method, dict(options))
            case _:
                entries[label] = Entry(entry, {})
    return entries


def common_start(model: Model, start: Any, rng: np.random.Generator) -> Start:
    """A random start, unless one is named or the problem needs a good one. Its name says which."""
    if start is None and not (
        model.fit.needs_good_start or model.favours_sparse_basis or model.count
    ):
        start = "random"
    begin = starting_point(model, start, rng)
    if start is not None:
        return begin
    source = model.fit.default_start
    name = source if isinstance(source, str) else "the problem's own"
    return begin._replace(name=name + ", turned by varimax" * model.favours_sparse_basis)


def is_seeded(start: str) -> bool:
    """Whether the start of this name depends on the seed."""
    return start.startswith(("random", "subgradient"))


def failure(error: Exception) -> str:
    """What a method raised, in one line."""
    return " ".join(f"raised {type(error).__name__}: {error}".split())


def _name_of(method: Any) -> str:
    match method:
        case str():
            return method
        case (method, _):
            return _name_of(method)
    return getattr(method, "__name__", type(method).__name__)
