"""A prior as typed on the command line, such as `Beta(2, 8)` or `normal:100,sd=15`."""

import re
from typing import Any

from priorly.distributions import Beta, Dirichlet, Distribution, Gamma, InverseGamma, Normal
from priorly.errors import InputError

_FAMILIES: dict[str, Any] = {
    family.__name__.lower(): family for family in (Beta, Gamma, InverseGamma, Normal, Dirichlet)
}
_EXAMPLES = (
    "Beta(2, 8), Gamma(3, rate=1), InverseGamma(3, scale=20), Normal(100, sd=15) or Dirichlet(1, 1, 2)"
)


def as_prior(prior: Distribution | str | None) -> Distribution | None:
    belief = _parsed(prior) if isinstance(prior, str) else prior
    if belief is not None and (
        type(belief) not in _FAMILIES.values() or belief.is_model or belief.batch_shape
    ):
        raise InputError(f"the prior is {prior!r}, but must be one belief such as {_EXAMPLES}")
    return belief


def _parsed(text: str) -> Distribution:
    name, *terms = re.split(r"[(:,]", re.sub(r"[\s\[\])]|pr\.", "", text.lower()))
    if name[:1].isdigit():  # bare numbers are a Beta's
        name, terms = "beta", [name, *terms]
    try:
        numbers = [float(term) for term in terms if "=" not in term]
        keywords = {key: float(number) for key, number in (term.split("=") for term in terms if "=" in term)}
        belief: Distribution = _FAMILIES[name](*([numbers] if name == "dirichlet" else numbers), **keywords)
    except InputError as error:
        raise InputError(f"--prior {text}: {error}") from None
    except (KeyError, TypeError, ValueError):
        raise InputError(f"--prior is {text!r}, but must look like {_EXAMPLES}") from None
    return belief
