"""Forecasts on simulated series of many kinds, none with an event, beside statsforecast's AutoETS.

AutoETS is told the season's length. An argument sets the number of series of each kind.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from statsforecast.models import AutoETS

import priorly as pr


def walk(rng, length, sd):
    return np.cumsum(sd * rng.standard_normal(length))


def swing(rng, length, coefficient):
    """An AR(1) with variance 1."""
    return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.standard_normal(length + 200))[200:]


def season(rng, length, period):
    angles, orders = 2 * np.pi * np.arange(length)[:, None] / period, np.arange(1, 4)
    return np.cos(angles * orders + rng.uniform(0, 7, 3)) @ (rng.uniform(0.3, 1, 3) / orders)


def growth(rng, length, rate, sd):
    return np.cumsum(rng.uniform(0, 2 * rate) + sd * swing(rng, length, rng.uniform(0, 0.6)))


def seasonal_growth(period, rate, sd):
    def draw(rng, n):
        pattern = rng.uniform(0, 0.2) * season(rng, n, period)
        return 100 * np.exp(growth(rng, n, rate, sd) + pattern + rng.uniform(0, 0.05) * swing(rng, n, 0))

    return draw


def counts(rate):
    return lambda rng, n: rng.poisson(rate * np.exp(0.4 * season(rng, n, 7) + walk(rng, n, 0.01)))


# By name: pandas' frequency, the length, the horizon, the season, and how to draw one.
KINDS = {
    "yearly growth, 15": ("YS", 15, 6, 1, lambda rng, n: 100 * np.exp(growth(rng, n, 0.04, 0.05))),
    "yearly growth, 40": ("YS", 40, 6, 1, lambda rng, n: 100 * np.exp(growth(rng, n, 0.04, 0.05))),
    "quarterly, 48": ("QS", 48, 8, 4, seasonal_growth(4, 0.01, 0.02)),
    "monthly, 36": ("MS", 36, 12, 12, seasonal_growth(12, 0.004, 0.01)),
    "monthly, 150": ("MS", 150, 18, 12, seasonal_growth(12, 0.004, 0.01)),
    "weekly, 300": ("W", 300, 13, 52, seasonal_growth(52.18, 0.001, 0.005)),
    "daily prices, 1,000": ("D", 1000, 14, 1, lambda rng, n: 100 * np.exp(walk(rng, n, 0.01))),
    "noise alone, 100": ("D", 100, 14, 1, lambda rng, n: swing(rng, n, 0)),
    "slow swings, 500": ("h", 500, 24, 1, lambda rng, n: swing(rng, n, 0.9)),
    "skewed noise, 300": ("D", 300, 14, 1, lambda rng, n: np.exp(0.7 * swing(rng, n, 0))),
    "daily counts, 300": ("D", 300, 14, 7, counts(3)),
    "large counts, 300": ("D", 300, 14, 7, counts(40)),
    "intermittent, 150": ("W", 150, 13, 1, lambda rng, n: (rng.random(n) < 0.3) * rng.gamma(2, 5, n).round()),
}


def scores(past, future, mean, lower, upper, period):
    """MASE, MSIS and coverage, as in the M4 competition."""
    scale = np.abs(past[period:] - past[:-period]).mean()
    misses = np.maximum(lower - future, 0) + np.maximum(future - upper, 0)
    return (
        np.abs(mean - future).mean() / scale,
        (upper - lower + 40 * misses).mean() / scale,
        np.mean(misses == 0),
    )


def main(series=60):
    warnings.simplefilter("ignore")
    print("kind: MASE, MSIS and coverage of Priorly / AutoETS; share of series with a change, an anomaly")
    for seed, (name, (frequency, length, horizon, period, draw)) in enumerate(KINDS.items()):
        rng, ours, theirs, flagged = np.random.default_rng(seed), [], [], []
        times = pd.date_range("1980-01-01", periods=length, freq=frequency)
        for _ in range(series):
            past, future = np.split(draw(rng, length + horizon).astype(float), [length])
            result = pr.track({"time": times, "value": past}, forecast=horizon)
            ends = (result[f"predicted{end}"][length:] for end in ("", "_lower", "_upper"))
            ours.append(scores(past, future, *ends, period))
            flagged.append([result["is_change"].any(), result["is_anomaly"].any()])
            peer = AutoETS(season_length=period).forecast(past, horizon, level=[95])
            theirs.append(scores(past, future, peer["mean"], peer["lo-95"], peer["hi-95"], period))
        pairs = zip(np.mean(ours, axis=0), np.mean(theirs, axis=0), (".2f", ".1f", ".0%"), strict=True)
        shown = [f"{mine:{form}} / {other:{form}}" for mine, other, form in pairs]
        shown += [f"{share:.0%}" for share in np.mean(flagged, axis=0)]
        print(f"| {name} | {' | '.join(shown)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
