"""The learners by the names that the command line uses."""

import re
from collections.abc import Callable, Iterable

from priorly.errors import InputError
from priorly.learners.change_points import ChangePoints
from priorly.learners.hgf import HGF
from priorly.learners.nassar import Nassar
from priorly.learners.rescorla_wagner import RescorlaWagner
from priorly.learners.running_average import RunningAverage
from priorly.learners.sutton import Sutton
from priorly.learners.volatile_kalman import VolatileKalman
from priorly.learners.wilson import Wilson
from priorly.sequential.model import SequenceModel

#: Each is ready for `fit` on a series of any scale, and then has a signal, a prediction and forecasts.
SERIES_LEARNERS: dict[str, Callable[[], SequenceModel]] = {
    "running-average": RunningAverage,
    "rescorla-wagner": RescorlaWagner,
    "sutton": Sutton,
    "sutton-k2": lambda: Sutton("k2"),
    "sutton-idbd": lambda: Sutton("idbd"),
    "nassar": Nassar,
    "nassar-2010": lambda: Nassar("2010"),
    "nassar-noise": lambda: Nassar("2010", learn_noise=True),
    "hgf": HGF,
    "hgf-classic": lambda: HGF(variant="classic"),
    "ehgf": lambda: HGF(variant="ehgf"),
    "wilson": Wilson,
    "volatile-kalman": VolatileKalman,
    "change-points": lambda: ChangePoints(max_runs=24),  # a prediction mixes this many runs on every row
}

_SHORT_NAMES = {
    "average": "running-average",
    "rw": "rescorla-wagner",
    "k1": "sutton",
    "k2": "sutton-k2",
    "idbd": "sutton-idbd",
    "uhgf": "hgf",
    "vkf": "volatile-kalman",
    "bocpd": "change-points",
    "pln": "payzan-lenestour",
}


def full_name(name: str, choices: Iterable[str]) -> str:
    """The choice that `name` means, in any case, with or without hyphens, or by a usual abbreviation."""
    spelled, known = re.sub(r"[\W_]", "", name).casefold(), list(choices)
    for choice in known:
        if spelled == choice.replace("-", "") or _SHORT_NAMES.get(spelled) == choice:
            return choice
    raise InputError(f"there is no model {name!r}; the models are {', '.join(known)}")
