"""Learning a model's parameters from one series."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from priorly._arrays import Floats
from priorly.distributions.base import Distribution
from priorly.errors import ConvergenceWarning, InputError, NumericalError
from priorly.sequential import drivers
from priorly.sequential.data import Data
from priorly.sequential.laplace import ParameterPosterior, find_peak
from priorly.sequential.packing import direct_packer
from priorly.sequential.recursion import Recursion
from priorly.sequential.trace import Outputs
from priorly.sequential.unknowns import Unknown

if TYPE_CHECKING:
    from priorly.sequential.model import SequenceModel


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` learned.

    Attributes:
        model: The model, with the estimates in place of the unknown parameters.
        parameters: The estimates, by name.
        posterior: Their distributions by name, after Laplace. `posterior.sample(n)` draws them jointly.
        log_evidence: The log density of the data with the parameters integrated out. Maximum
            likelihood has no prior to integrate over, and gives the log likelihood here too.
        log_likelihood: The log density of the data at the estimates.
    """

    model: Any
    parameters: dict[str, Any]
    posterior: ParameterPosterior = field(repr=False)
    log_evidence: float
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Search:
    """What `fit` varies.

    Attributes:
        unknowns: One per number.
        parameters: From a value for each unknown to the estimates by name.
        build: From those estimates to a model.
        pack: From many sets of values to a recursion with its `params` and first `states` for each.
            Optional: it is quicker than building the models.
        rows: Rows to search on, if they are better conditioned than the data's and equivalent.
        gaussian: The likelihood is that of a Kalman filter, and so quick and smooth.
    """

    unknowns: Sequence[Unknown]
    parameters: Callable[[Floats], dict[str, Any]]
    build: Callable[[dict[str, Any]], "SequenceModel"]
    pack: Callable[[Floats], tuple[Recursion, Floats, Floats]] | None = None
    rows: Floats | None = None
    gaussian: bool = False

    def packed(self, values: Floats, data: Data) -> tuple[Recursion, Floats, Floats]:
        if self.pack is not None:
            return self.pack(values)
        recursions = [self.build(self.parameters(one)).recursion_for(data.widths, None) for one in values]
        params = np.array([recursion.flat_params for recursion in recursions])
        return recursions[0], params, np.array([recursion.flat_state for recursion in recursions])


def fit(model: "SequenceModel", data: Data, method: str) -> Fit:
    if method not in ("map", "ml"):
        raise InputError(f"method is {method!r}, but must be 'map' or 'ml'")
    if np.isnan(data["y"]).all():
        raise InputError("y holds no observations to learn from")
    search = model.scaled_to(data).search(data)
    rows = data.rows if search.rows is None else search.rows

    def log_likelihood(values: Floats) -> Floats:
        recursion, params, states = search.packed(values, data)
        spans = data.spans.repeat(len(values), axis=0)
        return drivers.run(recursion, rows, spans, params=params, states=states, record=False).log_evidence

    try:
        cheap = search.gaussian and len(search.unknowns) <= 2 and len(rows) <= 300
        peak = find_peak(log_likelihood, search.unknowns, with_priors=method == "map", cheap=cheap)
    except NumericalError:
        # The model can say which row it fails on.
        start = np.array([unknown.value(unknown.start) for unknown in search.unknowns])
        Outputs(search.build(search.parameters(start)), data)
        raise
    if peak.shortfall > 0.01:
        message = f"fit stopped about {peak.shortfall:.2g} below the peak of the log density"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    parameters = search.parameters(peak.values)
    return Fit(search.build(parameters), parameters, peak.posterior, peak.log_evidence, peak.log_likelihood)


def search_by_name(model: "SequenceModel", data: Data) -> Search:
    """Vary each parameter in `model.priors` (or each entry of a list) that is None or a distribution."""
    unknowns: list[Unknown] = []
    templates: dict[str, Any] = {}
    for name, default in model.priors(data).items():
        given = getattr(model, name)
        if isinstance(default, list):
            entries = list(given) if np.iterable(given) and not is_unknown(given) else [given] * len(default)
            named = [
                (f"{name}[{index}]", *pair) for index, pair in enumerate(zip(default, entries, strict=True))
            ]
        else:
            entries, named = given, [(name, default, given)]
        mine = [Unknown.under(label, prior, entry) for label, prior, entry in named if is_unknown(entry)]
        if mine:
            unknowns += mine
            templates[name] = entries

    def recursion_at(values: Floats) -> Recursion:
        return model.replace(**fill(templates, values)).recursion_for(data.widths, None)

    return Search(
        unknowns,
        lambda values: fill(templates, values),
        lambda found: model.replace(**found),
        direct_packer(recursion_at, unknowns),
    )


def is_unknown(parameter: object) -> bool:
    return parameter is None or isinstance(parameter, Distribution)


def fill(templates: Mapping[str, Any], values: Floats) -> dict[str, Any]:
    """Put `values`, in order, in place of what is unknown in each parameter or list."""
    supply = iter(values.tolist())
    return {
        name: [next(supply) if is_unknown(entry) else entry for entry in template]
        if isinstance(template, list)
        else next(supply)
        for name, template in templates.items()
    }
