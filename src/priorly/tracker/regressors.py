"""The user's regressors as terms of the regression: a straight line, and a curve that must earn its place."""

from collections.abc import Iterable, Iterator

import numpy as np

from priorly._arrays import Bools, Floats
from priorly.errors import InputError
from priorly.tracker.likelihoods import CountReadings, Likelihood, PowerGaussian, raised
from priorly.tracker.readings import RegressionTerm

MOST_REGRESSORS = 200
MOST_CURVED = 20  # with more regressors than this, all are straight lines
MOST_TEXTS = 100  # different ones in a column
_KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])  # quantiles
_FEWEST_FOR_A_CURVE = 40  # readings
_RARE = 0.2  # a flag that is set in fewer rows than this marks occasions


def regressor_terms(
    name: str, x: Floats, t: Floats, seen: Bools, *, curved: bool, unknown: Floats | None = None
) -> Iterator[RegressionTerm]:
    """`seen` marks the rows with a reading. A blank is filled in from its neighbours in time.

    `unknown` is the variance of the values of `x` that are forecasts.
    """
    blank = np.isnan(x)
    known = x[seen & ~blank]
    if not len(known) or known.min() == known.max():
        return
    if blank.any():
        x = np.where(blank, np.interp(t, t[~blank], x[~blank]), x)
    raw, centre, sd = x, known.mean(), known.std()
    guessed = blank + (0.0 if unknown is None else unknown / sd**2)
    rare = bool(np.count_nonzero(known) < _RARE * len(known))
    x, known = ((one - (0.0 if rare else centre)) / sd for one in (x, known))
    yield RegressionTerm(name, x[:, None], guessed if guessed.any() else None, raw=raw, dated=rare)
    knots = np.unique(np.quantile(known, _KNOTS)) if curved and len(known) >= _FEWEST_FOR_A_CURVE else ()
    if len(knots) > 2 and not rare and len(np.unique(known)) > 2:
        # A penalised linear spline (Ruppert, Wand and Carroll 2003), less its own straight line.
        hinges, own = (np.maximum(one[:, None] - knots, 0.0) for one in (x, known))
        curve = hinges - own.mean(axis=0) - x[:, None] * (known @ own / len(known))
        yield RegressionTerm(name, curve, form="as a curve")


def text_terms(name: str, cells: np.ndarray, seen: Bools) -> Iterator[RegressionTerm]:
    """One effect for each text, against the commonest. A blank is a text too. The `cells` may end early."""
    places, given = dict[str, int](), len(cells)
    codes = np.array([places.setdefault(cell or "", len(places)) for cell in cells.tolist()])
    counts = np.bincount(codes[seen[:given]], minlength=len(places))
    if np.count_nonzero(counts) > MOST_TEXTS:
        raise InputError(
            f"--with {name!r} has {np.count_nonzero(counts):,} different texts; the limit is {MOST_TEXTS}"
        )
    texts = sorted(text for text, code in places.items() if counts[code] and code != counts.argmax())
    if not texts:
        return
    kept = np.array([places[text] for text in texts])
    columns = np.tile(counts[kept] / counts.sum(), (len(seen), 1))
    columns[:given] = codes[:, None] == kept
    guessed = np.append(counts[codes] == 0, np.ones(len(seen) - given))
    yield RegressionTerm(
        name,
        columns,
        guessed if guessed.any() else None,
        labels=tuple(f"{name}={text}" for text in texts),
        uneven=True,
        dated=bool(counts.max() > (1.0 - _RARE) * counts.sum()),
    )


def on_scale(
    terms: Iterable[RegressionTerm], likelihood: Likelihood, seen: Bools
) -> Iterator[RegressionTerm]:
    """On a curved scale a positive regressor also enters on that scale, as a series like this one would."""
    power = 0.0 if isinstance(likelihood, CountReadings) else 1.0
    power = likelihood.power if isinstance(likelihood, PowerGaussian) else power
    for term in terms:
        yield term
        if power == 1.0 or term.raw is None or term.dated:
            continue
        known = term.raw[: len(seen)][seen]
        if known.min() >= 0.0 and np.any((known > known.min()) & (known < known.max())):
            floor = 0.5 * known[known > 0.0].min()
            x = raised(np.maximum(term.raw, floor), power)
            known = x[: len(seen)][seen]
            yield RegressionTerm(
                term.name, (x[:, None] - known.mean()) / known.std(), term.blank, form="in proportion"
            )
