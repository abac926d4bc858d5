"""Variables with one copy per observation, each of which depends on the one before."""

from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

import numpy as np

from priorly._arrays import as_floats
from priorly.distributions import domains
from priorly.distributions.base import Distribution, Options, one_of
from priorly.distributions.families.outcomes import Categorical
from priorly.distributions.families.real import Normal
from priorly.distributions.operators import broadcast, padded
from priorly.distributions.terms import Term, describe, gathered, shape_of
from priorly.errors import InputError


class Chain(Distribution):
    """`start` is the distribution of the first copy. `sample(n)` draws one path of n steps."""

    chained = True

    def __init__(self, start: Distribution, options: Options, **parameters: Any) -> None:
        vars(self)["first"] = start
        super().__init__(options, **parameters)
        vars(self).update(parameters={"start": start, **self.parameters}, is_model=True)

    first: Any

    @property
    def parents(self) -> tuple[Term, ...]:
        # The start describes the first copy; it is not a variable of its own.
        own = (value for key, value in self.parameters.items() if key != "start" and isinstance(value, Term))
        return (*self.first.parents, *own)

    def step(self, previous: Any, draws: Mapping[Term, Any], rng: np.random.Generator) -> Any:
        """The next copy for each draw of the last and of the parents."""
        raise NotImplementedError

    def draw_given(self, draws: dict[Term, Any], count: int, rng: np.random.Generator) -> Any:
        path = [self.first.given(draws, len(self.batch_shape) + 1)._sample(rng, (1, *self.batch_shape))]
        for row in range(1, count):
            parents = {parent: draws[parent][row % len(draws[parent])][None] for parent in self.parents}
            path.append(self.step(path[-1], parents, rng))
        return np.concatenate(path)[:count]

    def __repr__(self) -> str:
        start, (keyword, value) = describe(self.first), list(self.parameters.items())[-1]
        return f"{type(self).__name__}({start}, {keyword}={describe(value)})"


class RandomWalk(Chain):
    """`RandomWalk(start, precision=)`, or with `sd=` or `var=`: Normal steps from a Normal `start`."""

    domains: ClassVar = {"sd": domains.POSITIVE, "var": domains.POSITIVE, "precision": domains.POSITIVE}
    increment: Normal

    def __init__(
        self,
        start: Normal,
        *,
        sd: Any = None,
        var: Any = None,
        precision: Any = None,
        **options: Unpack[Options],
    ) -> None:
        if not isinstance(start, Normal):
            raise InputError(f"start must be a Normal, such as Normal(0, sd=10), not {start!r}")
        spread = one_of("RandomWalk", sd=sd, var=var, precision=precision)
        vars(self)["increment"] = Normal(0.0, **spread)
        super().__init__(start, options, **spread)

    def _broadcast_parameters(self) -> tuple[int, ...]:
        return broadcast([self.first.batch_shape, self.increment.batch_shape], "start and the steps")

    def step(self, previous: Any, draws: Mapping[Term, Any], rng: np.random.Generator) -> Any:
        return previous + self.increment.given(draws, previous.ndim)._sample(rng, previous.shape)

    def draw_given(self, draws: dict[Term, Any], count: int, rng: np.random.Generator) -> Any:
        steps = self.increment.given(draws, len(self.batch_shape) + 1)._sample(
            rng, (count, *self.batch_shape)
        )
        steps[:1] = super().draw_given({parent: draws[parent][:1] for parent in self.parents}, 1, rng)
        return np.cumsum(steps, axis=0)


class MarkovChain(Chain):
    """`MarkovChain(start, transition)`: state j follows state i with probability `transition[i, j]`.

    `start` is a Categorical or its probabilities. To learn the rows, use `Dirichlet(..., size=states)`.
    """

    domains: ClassVar = {"transition": domains.PROBABILITIES}
    discrete = True
    transition: Any

    def __init__(self, start: Any, transition: Any, **options: Unpack[Options]) -> None:
        start = start if isinstance(start, Categorical) else Categorical(start)
        transition = gathered(transition)
        shape = shape_of(transition if isinstance(transition, Term) else as_floats(transition, "transition"))
        if shape != (start.categories,) * 2:
            raise InputError(
                f"transition has shape {shape}, but {start.categories} states need a square of that side; "
                f"to learn it, use Dirichlet(..., size={start.categories})"
            )
        super().__init__(start, options, transition=transition)

    @property
    def categories(self) -> int:
        return int(self.first.categories)

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, self.categories - 1.0

    def _broadcast_parameters(self) -> tuple[int, ...]:
        return tuple(self.first.batch_shape)

    def step(self, previous: Any, draws: Mapping[Term, Any], rng: np.random.Generator) -> Any:
        table = draws[self.transition] if isinstance(self.transition, Term) else self.transition[None]
        rows = table[padded(np.arange(len(table)), previous.ndim), previous.astype(np.intp)]
        return Categorical.unchecked(rows)._sample(rng, previous.shape)
