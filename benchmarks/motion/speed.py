"""Motion and the nonlinear filters beside filterpy. Each pair must agree before it is timed."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pandas as pd
from filterpy.monte_carlo import systematic_resample

import priorly as pr
from benchmarks.motion import filterpy_loop, problems
from benchmarks.motion.filterpy_loop import Loop
from benchmarks.motion.problems import RADAR
from benchmarks.timing import race, report

PLAIN = {name: getattr(RADAR, name) for name in ("f", "h", "f_jacobian", "h_jacobian")}
FUNCTIONS = {"plain": PLAIN, "compiled": {name: numba.njit(function) for name, function in PLAIN.items()}}


def contest(work, ours, theirs, target, steps, tolerance=1e-6):
    for found, expected in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    report(work, race({"priorly": ours, "filterpy": theirs}), target, steps)


def moments(result):
    return result.mean, result.cov


def last(parts):
    return [part[-1] for part in parts]


def fed(live, y, t=None):
    for row, reading in enumerate(y):
        live.update(reading, t=t and t[row])
    return moments(live.belief)


def nonlinear(kind, steps):
    """filterpy gets the same functions."""
    model, y = RADAR.replace(**FUNCTIONS[kind]), problems.radar_readings(steps)
    extended, compiled = model.replace(method="extended"), kind == "compiled"

    def filtered():
        return problems.filterpy_unscented(model.f, model.h).batch_filter(y)

    name = f"{kind}, {steps:,} steps"
    contest(f"unscented, {name}", lambda: moments(model.filter(y)), filtered, 30 if compiled else 2, steps)
    if steps < 1000:
        return
    for work, ours, theirs in (
        (
            "unscented smoother",
            lambda: moments(model.smooth(y)),
            lambda: problems.filterpy_smoothed(y, model.f, model.h),
        ),
        ("unscented live", lambda: fed(model.online(), y), lambda: last(filtered())),
        (
            "extended",
            lambda: moments(extended.filter(y)),
            lambda: problems.filterpy_extended(y, model.h, model.h_jacobian),
        ),
    ):
        contest(f"{work}, {name}", ours, theirs, 10 if compiled else 2, steps)


def particles(count=1000, steps=50):
    y, rng = problems.radar_readings(steps), np.random.default_rng(0)
    root, sds = np.linalg.cholesky(problems.Q), np.sqrt(problems.R.diagonal())[:, None]

    def theirs():
        """filterpy has only the resampling. The rest is vectorised NumPy."""
        x, weights, found = rng.multivariate_normal(problems.X0, problems.P0, count).T, np.ones(count), []
        for reading in y:
            x = problems.glide(x) + root @ rng.standard_normal(x.shape)
            weights = weights * np.exp(
                -0.5 * (((reading[:, None] - problems.radar(x)) / sds) ** 2).sum(axis=0)
            )
            weights /= weights.sum()
            offsets = x - (mean := x @ weights)[:, None]
            found.append((mean, (offsets * weights) @ offsets.T))
            if weights @ weights > 2 / count:
                x, weights = x[:, systematic_resample(weights)], np.ones(count)
        return [[mean for mean, _ in found]]

    for kind, changes in (("compiled", FUNCTIONS["compiled"]), ("vectorized", {"vectorized": True})):
        model = RADAR.replace(method="particle", particles=count, **changes)
        contest(
            f"{count:,} particles, {kind}", lambda model=model: [model.filter(y).mean], theirs, 2, steps, 0.5
        )


def uneven(dims, steps):
    model = pr.Motion(dims, process_density=filterpy_loop.DENSITY, noise_var=filterpy_loop.NOISE, P0=10)
    t = np.cumsum(np.random.default_rng(0).exponential(1.0, steps))
    return model, model.simulate(steps, t=t, seed=0).reshape(steps, dims), t


def batch(dims, steps):
    model, y, t = uneven(dims, steps)
    work, loop = f"Motion, {dims}-D, {steps:,} uneven steps", Loop(dims)
    contest(work, lambda: moments(model.filter(y, t=t)), lambda: loop.filter(y, t), 20, steps)


def interfaces(steps=1000):
    (model, y, t), loop = uneven(2, steps), Loop(2)
    lists, times, frame = y.tolist(), t.tolist(), pd.DataFrame(y).assign(t=t)
    named = model.replace(noise_var=None, sensors={"gps": pr.Sensor("position", model.noise_var)})
    many = y.reshape(10, -1, 2)
    shared = t[: many.shape[1]]

    def filtered():
        return loop.filter(y, t)

    def filtered_many():
        return zip(*(loop.filter(one, shared) for one in many), strict=True)

    for work, ours, theirs in (
        ("lists", lambda: moments(model.filter(lists, t=times)), filtered),
        ("a pandas frame", lambda: moments(model.filter(frame[[0, 1]], t=frame["t"])), filtered),
        ("a named sensor", lambda: moments(named.filter({"gps": y}, t={"gps": t})), filtered),
        ("10 series", lambda: moments(model.filter_many(many, t=shared)), filtered_many),
        ("smoother", lambda: moments(model.smooth(y, t=t)), lambda: loop.smooth(y, t)),
        ("live", lambda: fed(model.online(), y, times), lambda: last(filtered())),
        ("live, with a window", lambda: fed(model.online(20), y, times), lambda: last(filtered())),
    ):
        contest(f"Motion, 2-D, {work}", ours, theirs, 10, steps)


def hindsight(steps=200, lag=10):
    (model, y, t), loop = uneven(2, steps), Loop(2)
    order = np.argsort(t + np.random.default_rng(1).uniform(0, lag, steps))
    late, times = y[order], t[order].tolist()

    def lagged():
        live, means = model.online(window=t[-1]), []
        for row, time in enumerate(t.tolist()):
            live.update(y[row], t=time)
            if row >= lag:
                means.append(live.smoothed(time - t[row - lag]).mean)
        return [means]

    contest(
        "Motion, 2-D, late readings",
        lambda: fed(model.online(lag), late, times),
        lambda: loop.late(late, times),
        10,
        steps,
    )
    contest(f"Motion, 2-D, smoothed {lag} rows back", lagged, lambda: [loop.lagged(y, t, lag)], 2, steps)


def fitting(steps=100):
    model, y, t = uneven(2, steps)
    unknown = model.replace(process_density=None, noise_var=None)
    contest(
        f"Motion, 2-D, fit of {steps} steps (whole)",
        lambda: unknown.fit(y, t=t, method="ml").parameters.values(),
        lambda: filterpy_loop.fit(y, t),
        10,
        1,
        1e-2,
    )


def command(rows):
    """The baseline is told the noise, and looks for no events."""
    _, y, t = uneven(2, rows)
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (str(Path(folder) / name) for name in ("in.csv", "ours.csv", "theirs.csv"))
        pd.DataFrame({"t": t, "x": y[:, 0], "y": y[:, 1]}).to_csv(source, index=False)
        options = ["--model", "motion", "--time", "t", "--value", "x", "--value", "y", "--out", ours]
        scripts = {
            "priorly": ["priorly", "track", source, *options],
            "filterpy": [filterpy_loop.__name__, source, theirs],
        }
        times = race(
            {
                name: lambda words=words: subprocess.run(
                    [sys.executable, "-m", *words], check=True, capture_output=True
                )
                for name, words in scripts.items()
            }
        )
        difference = pd.read_csv(ours)["estimate"].to_numpy() - pd.read_csv(theirs).to_numpy().T.ravel()
        assert difference.std() < 0.1 * filterpy_loop.NOISE**0.5
    report(f"track --model motion, {rows:,} rows (whole)", times, 2)


if __name__ == "__main__":
    print(f"{'per step':<52} {'priorly':>9} {'peer':>9}")
    for kind in FUNCTIONS:
        nonlinear(kind, 100)
        nonlinear(kind, 1000)
    particles()
    for size in ((2, 100), (2, 1000), (2, 10_000), (1, 1000), (3, 1000)):
        batch(*size)
    interfaces()
    hindsight()
    fitting()
    command(300)
    command(100_000)
