"""The models of a study: observers as they were given, and others by name."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from priorly.cohorts.observer import Observer
from priorly.cohorts.responses import GaussianReport, ResponseModel, Softmax, UnitSquareSigmoid
from priorly.distributions import Bernoulli, Beta
from priorly.errors import InputError
from priorly.jobs.study.reading import Coding
from priorly.learners.catalogue import SERIES_LEARNERS, full_name
from priorly.learners.change_points import ChangePoints
from priorly.learners.hgf import HGF
from priorly.learners.payzan_lenestour import PayzanLeNestour
from priorly.learners.volatile_kalman import VolatileKalman
from priorly.learners.wilson import Wilson
from priorly.sequential.model import SequenceModel

RULES: dict[str, type[ResponseModel]] = {
    "sigmoid": UnitSquareSigmoid,
    "softmax": Softmax,
    "report": GaussianReport,
}
_DEFAULT_RULES = {"binary": "sigmoid", "bandit": "softmax", "report": "report"}
_MOST_PAYOFFS = 20

_LEARNERS: dict[str, Callable[[], SequenceModel]] = {
    **SERIES_LEARNERS,
    "hgf-2": lambda: HGF(levels=1),  # the binary HGF of two levels, which has no volatility to learn
    "kalman": lambda: VolatileKalman(volatility_rate=0.0),
    "payzan-lenestour": PayzanLeNestour,
}


def named_models(models: Any) -> dict[str, Any]:
    """Names, learners and observers, under the names that the results give them."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed = [models] if isinstance(models, str | SequenceModel | Observer) else list(models)
        split = [model.split(",") if isinstance(model, str) else [model] for model in listed]
        entries = [
            one.strip() if isinstance(one, str) else one for part in split for one in part if one != ""
        ]
        names = [
            one if isinstance(one, str) else getattr(getattr(one, "learner", one), "label", "")
            for one in entries
        ]
        repeats = Counter(names)
        named = {
            f"{name} {place + 1}" if repeats[name] > 1 else name: model
            for place, (name, model) in enumerate(zip(names, entries, strict=True))
        }
    if not named:
        raise InputError(f"name one or more models, from {', '.join(_LEARNERS)}")
    for model in named.values():
        if isinstance(model, str):
            full_name(model, _LEARNERS)
        elif not isinstance(model, SequenceModel | Observer):
            raise InputError(f"a model must be a name, a learner or an Observer, but one is {model!r}")
    return named


def rule_class(rule: str) -> type[ResponseModel]:
    if rule not in RULES:
        raise InputError(f"rule is {rule!r}, but must be one of {', '.join(RULES)}")
    return RULES[rule]


def observer_for(model: Any, coding: Coding, rule: Any, terms: Mapping[str, Any]) -> Observer:
    """`rule` is the response model of those that have none: a name, which gets `terms`, or a model."""
    if not isinstance(model, Observer):
        model = Observer(_learner(model, coding) if isinstance(model, str) else model)
    if not isinstance(rule, ResponseModel):
        rule = rule_class(rule or _DEFAULT_RULES[coding.kind])(**terms)
    bandit = coding.kind == "bandit" and model.input is None if model.bandit is None else model.bandit
    observer: Observer = replace(model, response=model.response or rule, bandit=bandit)
    return observer


def _learner(name: str, coding: Coding) -> SequenceModel:
    learner, outcomes = _LEARNERS[full_name(name, _LEARNERS)](), coding.outcomes
    if isinstance(learner, PayzanLeNestour):
        if coding.kind != "bandit" or not 2 <= len(outcomes) <= _MOST_PAYOFFS:
            raise InputError(f"{name} needs a bandit with 2 to {_MOST_PAYOFFS} different payoffs")
        return PayzanLeNestour(len(coding.options), outcomes)
    if not set(outcomes) <= {0.0, 1.0}:
        return learner
    if isinstance(learner, Wilson):
        return Wilson("bernoulli")
    if isinstance(learner, ChangePoints):
        return learner.replace(model=Bernoulli(Beta(1, 1)))
    return learner.replace(binary=True) if hasattr(learner, "binary") else learner
