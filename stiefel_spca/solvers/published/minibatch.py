"""What the stochastic baselines share: batches of rows, their gradients, and a default step."""

import numpy as np

from stiefel_spca.algebra import Array
from stiefel_spca.checks import number, whole_number
from stiefel_spca.models.batches import on_batch, sample_count
from stiefel_spca.models.model import Model
from stiefel_spca.solvers.published.problem_scales import scales


class Minibatches:
    """Draws models on `size` distinct rows, by default √n. Each evaluation costs size/n passes."""

    def __init__(self, model: Model, rng: np.random.Generator, size: int | None) -> None:
        n = sample_count(model)
        assert n is not None
        self.model = model
        self.rng = rng
        self.n = n
        self.size = int(np.ceil(n**0.5)) if size is None else whole_number(size, "batch_size")
        if self.size > n:
            raise ValueError(f"batch_size={size} exceeds the {n} samples; pass at most {n}")

    def draw(self) -> Model:
        """The model on a new batch."""
        return on_batch(self.model, self.rng.choice(self.n, self.size, replace=False))

    def step(self, given: float | None, point: Array) -> float:
        """The step that was given, or else 1/L for the Lipschitz constant L of one batch.

        That L costs few passes, and exceeds the whole cost's by as much as the batches are noisy.
        """
        if given is not None:
            return number(given, "step")
        fit = self.draw().fit
        penalties = sum(term.lipschitz for term in self.model.smooth)
        bound = fit.lipschitz(fit.evaluate(point)) + penalties
        return 1 / (bound or scales(self.model).lipschitz)  # all its rows may have no weight
