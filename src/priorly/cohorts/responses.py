"""Response models: how a belief, held before the trial's outcome, becomes a choice or a report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from priorly._arrays import Floats, as_finite
from priorly.cohorts.likelihood import ResponseDesign, score
from priorly.cohorts.trials import Trials
from priorly.distributions import LogNormal, Normal
from priorly.errors import InputError, ModelError
from priorly.sequential.fitting import is_unknown
from priorly.sequential.model import Parameter, check_parameter
from priorly.sequential.unknowns import Prior, WeakVariance

_BIAS_SD = 2.5  # in log odds


class Coefficient(NamedTuple):
    """One coefficient: what the user gave for it, and its default prior."""

    name: str
    given: Any
    prior: Prior


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """Each parameter is a number, a prior, or None for a weak prior.

    Attributes:
        bias: What is added to the log odds of the second option, or to the report. With more options,
            one for each but the first.
        covariates: Columns that add to the bias, as names or as a mapping from each name to its weight.
        perseveration: What is added to the log odds of the option chosen on the trial before.
    """

    _: KW_ONLY
    bias: "Parameter | Sequence[Parameter]" = 0.0
    covariates: "Sequence[str] | Mapping[str, Any]" = ()
    perseveration: Parameter = 0.0

    reports: ClassVar[bool] = False
    leading: ClassVar[str]  # the parameter that sets how noisy the responses are

    def __post_init__(self) -> None:
        names = [self.covariates] if isinstance(self.covariates, str) else self.covariates
        weights = names if isinstance(names, Mapping) else dict.fromkeys(names)
        checked = {name: _checked(weight, name) for name, weight in weights.items()}
        object.__setattr__(self, "covariates", checked)
        object.__setattr__(self, "bias", _checked(self.bias, "bias"))
        object.__setattr__(self, "perseveration", check_parameter(self.perseveration, "perseveration"))
        object.__setattr__(
            self, self.leading, check_parameter(getattr(self, self.leading), self.leading, 0.0)
        )

    def log_probability(self, beliefs: Any, responses: Any, **columns: Any) -> Floats:
        """Of each response, and 0 for a missed one. A belief is the probability of option 1, the value to
        report, or a row with a value for each option."""
        values = as_finite(beliefs, "beliefs")
        options = 0 if self.reports else values.shape[1] if values.ndim == 2 else 2
        trials = Trials.of_one({**columns, "beliefs": values}, responses, options)
        terms = self.terms(trials, 1.0)
        if unknown := [term.name for term in terms if is_unknown(term.given)]:
            raise ModelError(f"{unknown[0]} of {type(self).__name__} is unknown: give it a value")
        rows = np.arange(len(values))
        coefficients = np.tile([term.given for term in terms], (len(values), 1))
        shaped, spans = values.reshape(len(values), 1, -1).copy(), np.column_stack([rows, rows + 1])
        return score(self.design(trials), shaped, spans, coefficients, options, False).log_likelihood

    @property
    def column_names(self) -> list[str]:
        return list(self.covariates)

    @property
    def has_bonus(self) -> bool:
        return False

    def terms(self, trials: Trials, spread: float) -> list[Coefficient]:
        """The coefficients, in the order of the likelihood. `spread` is the sd of the learner's inputs."""
        terms, unit = self._leading_terms(trials, spread), spread if self.reports else _BIAS_SD
        for name, column, weights in self._biases(trials):
            prior = Normal(0.0, sd=unit / (math.sqrt(np.mean(column**2)) or 1.0))
            names = (
                [f"{name}[{option + 1}]" for option in range(len(weights))] if len(weights) > 1 else [name]
            )
            terms += [Coefficient(*pair, prior) for pair in zip(names, weights, strict=True)]
        if _is_used(self.perseveration):
            terms.append(Coefficient("perseveration", self.perseveration, Normal(0.0, sd=_BIAS_SD)))
        return terms

    def design(self, trials: Trials) -> ResponseDesign:
        sides = np.eye(max(trials.options - 1, 1))
        parts = [column[:, None, None] * sides for _, column, _ in self._biases(trials)]
        if _is_used(self.perseveration):
            parts.append(repetition(trials.previous, trials.options)[..., None])
        features = np.concatenate([np.empty((len(trials.responses), len(sides), 0)), *parts], axis=2)
        return ResponseDesign(trials.responses, features, self._rewards(trials), self.has_bonus)

    @property
    def repeats(self) -> bool:
        """Whether the last feature is the repetition of the choice before."""
        return _is_used(self.perseveration)

    def filled(self, values: Mapping[str, float]) -> Self:
        """The model with a value for each coefficient."""

        def gathered(name: str) -> Any:
            return values.get(
                name, [value for key, value in values.items() if key.startswith(f"{name}[")] or 0.0
            )

        own: dict[str, Any] = {
            name: values[name] for name in (self.leading, "bonus", "perseveration") if name in values
        }
        weights = {name: gathered(f"bias_{name}") for name in self.covariates}
        return replace(self, bias=gathered("bias"), covariates=weights, **own)

    def _leading_terms(self, trials: Trials, spread: float) -> list[Coefficient]:
        raise NotImplementedError

    def _rewards(self, trials: Trials) -> Floats:
        return np.empty((0, 0))

    def _biases(self, trials: Trials) -> list[tuple[str, Floats, Sequence[Any]]]:
        """The name, the column and the weights of each linear term in use."""
        count, found = max(trials.options - 1, 1), list[tuple[str, Floats, Sequence[Any]]]()
        for name, given in [(None, self.bias), *dict(self.covariates).items()]:  # type: ignore[arg-type]
            if isinstance(given, tuple) and len(given) != count:
                raise InputError(f"{name or 'bias'} has {len(given)} weights, but needs {count}")
            if _is_used(given):
                column = np.ones(len(trials.responses)) if name is None else trials.complete(name)
                weights = given if isinstance(given, tuple) else [given] * count
                found.append(("bias" if name is None else f"bias_{name}", column, weights))
        return found


@dataclass(frozen=True, eq=False)
class UnitSquareSigmoid(ResponseModel):
    """Option 1 has the odds (p / (1 - p)) ** `sharpness`. A sharpness of 1 is probability matching."""

    sharpness: Parameter = None
    leading: ClassVar = "sharpness"

    def _leading_terms(self, trials: Trials, spread: float) -> list[Coefficient]:
        return [Coefficient("sharpness", self.sharpness, LogNormal(math.log(2), log_sd=1.5))]


@dataclass(frozen=True, eq=False)
class Softmax(ResponseModel):
    """Each option's probability is proportional to exp(`inverse_temperature` x its value).

    The values are a bandit's arms, or else 1 - p and p.

    Attributes:
        rewards: A factor on each option's value, as a number or a column's name.
        bonus: In a bandit, the weight of each arm's uncertainty. Below 0 it is aversion to ambiguity.
    """

    inverse_temperature: Parameter = None
    rewards: Sequence[float | str] | None = None
    bonus: Parameter = 0.0
    leading: ClassVar = "inverse_temperature"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bonus", check_parameter(self.bonus, "bonus"))

    @property
    def column_names(self) -> list[str]:
        return [*self.covariates, *(name for name in self._factors(0) if isinstance(name, str))]

    @property
    def has_bonus(self) -> bool:
        return _is_used(self.bonus)

    def _leading_terms(self, trials: Trials, spread: float) -> list[Coefficient]:
        scale = 2 * spread * (float(np.abs(self._rewards(trials)).mean()) or 1.0)
        first = Coefficient(
            self.leading, self.inverse_temperature, LogNormal(math.log(3 / scale), log_sd=1.5)
        )
        return [
            first,
            *[Coefficient("bonus", self.bonus, Normal(0.0, sd=_BIAS_SD / spread**2))] * self.has_bonus,
        ]

    def _rewards(self, trials: Trials) -> Floats:
        factors = self._factors(trials.options)
        if len(factors) != trials.options:
            raise InputError(f"rewards has {len(factors)} entries, but there are {trials.options} options")
        rewards = np.empty((len(trials.responses), len(factors)))
        for option, one in enumerate(factors):
            rewards[:, option] = trials.complete(one) if isinstance(one, str) else as_finite(one, "rewards")
        return rewards

    def _factors(self, options: int) -> Sequence[float | str]:
        return [1.0] * options if self.rewards is None else self.rewards


@dataclass(frozen=True, eq=False)
class GaussianReport(ResponseModel):
    """The participant reports the prediction, with noise of the variance `report_var`."""

    report_var: Parameter = None
    reports: ClassVar = True
    leading: ClassVar = "report_var"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.repeats:
            raise InputError("perseveration applies to choices, and these responses are reports")
        if not _is_used(self.report_var):
            raise InputError("report_var is 0, but must be positive")

    def _leading_terms(self, trials: Trials, spread: float) -> list[Coefficient]:
        return [Coefficient("report_var", self.report_var, WeakVariance(spread**2, start=0.25))]


def repetition(previous: Floats, options: int) -> Floats:
    """For each option but the first: 1 if it was chosen last, less 1 if the first was."""
    chosen: Floats = (previous[:, None] == np.arange(options)).astype(float)
    return chosen[:, 1:] - chosen[:, :1]


def _is_used(parameter: Any) -> bool:
    return not isinstance(parameter, float) or parameter != 0


def _checked(weights: Any, name: str) -> Any:
    if isinstance(weights, list | tuple | np.ndarray):
        return tuple(check_parameter(weight, name) for weight in weights)
    return check_parameter(weights, name)
