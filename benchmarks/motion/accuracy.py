"""Agreement with filterpy, NEES, late readings, and `track --model motion` on simulated and real paths."""

import numpy as np

import priorly as pr
from benchmarks.motion import problems
from benchmarks.motion.problems import RADAR
from benchmarks.timing import data_folder

RUNS, ROWS = 10, 500  # of each simulated path


def agreement():
    y = problems.radar_readings(200)
    for name, trace, (means, covs) in (
        ("unscented filter", RADAR.filter(y), problems.filterpy_unscented().batch_filter(y)),
        ("unscented smoother", RADAR.smooth(y), problems.filterpy_smoothed(y)),
        ("extended filter", RADAR.replace(method="extended").filter(y), problems.filterpy_extended(y)),
    ):
        differences = abs(trace.mean - means).max(), abs(trace.cov - covs).max()
        print("{}: means differ from filterpy's by {:.0e}, covariances by {:.0e}".format(name, *differences))


def nees(runs=200, steps=40):
    """The paths cross the bearing's seam."""
    rng, x0 = np.random.default_rng(1), np.array([-120.0, 40.0, 0.5, -2.0])
    states = [rng.multivariate_normal(x0, problems.P0, runs)]
    for shocks in rng.multivariate_normal(np.zeros(4), problems.Q, (steps, runs)):
        states.append(states[-1] @ problems.GLIDE.T + shocks)
    states = np.stack(states[1:], axis=1)
    readings = problems.radar(states.T).T + rng.normal(size=(runs, steps, 2)) * np.sqrt(problems.R.diagonal())
    for method in ("unscented", "extended", "particle"):
        model = RADAR.replace(x0=x0, angles=[1], method=method, vectorized=True)
        check = pr.consistency(model.filter_many(readings), states).nees
        print(
            f"{method}: mean NEES {check.values.mean():.2f}, band {check.lower[0]:.2f} to "
            f"{check.upper[0]:.2f}, which holds {check.inside:.0%} of steps"
        )


def late(count=2000):
    rng = np.random.default_rng(0)
    sensors = {"gps": pr.Sensor("position", 4.0), "speed": pr.Sensor("velocity", 0.01)}
    model = pr.Motion(2, process_density=0.5, sensors=sensors)
    t, y = np.cumsum(rng.exponential(0.1, count)), rng.normal(size=(count, 2))
    beliefs = []
    for order in (range(count), np.argsort(t + rng.uniform(0, 1, count))):
        live = model.online(window=1)
        for row in order:
            live.update(y[row], t=t[row], sensor="speed" if row % 10 else "gps")
        beliefs.append(np.append(live.mean, live.belief.cov))
    print(f"late readings: the belief differs by {np.ptp(beliefs, axis=0).max():.0e}")


def courses(t, rng):
    """True positions, of which only the first two follow the tracker's model."""
    gaps = np.diff(t, prepend=0)[:, None]
    _, states = pr.Motion(2, process_density=0.05, noise_var=1).simulate(len(t), t=t, seed=rng, states=True)
    block = (t // 40).astype(int)
    heading = np.exp(0.5j * np.pi * rng.choice([-1, 1], block[-1] + 1).cumsum())[block]
    streets = np.column_stack([heading.real, heading.imag])
    return {
        "wandering velocity": states[:, :2],
        "random walk": (np.sqrt(gaps) * rng.normal(size=(len(t), 2))).cumsum(axis=0),
        "standing still": np.zeros((len(t), 2)),
        "circle": 50 * np.column_stack([np.cos(t / 15), np.sin(t / 15)]),
        "right-angle turns": (3 * gaps * streets).cumsum(axis=0),
        "stop and go": (8 * gaps * streets * np.maximum(np.sin(t * np.pi / 20), 0)[:, None]).cumsum(axis=0),
    }


def simulated():
    scores = {}
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        t = np.cumsum(rng.uniform(0.2, 1.8, ROWS))
        for name, truth in courses(t, rng).items():
            y = truth + rng.normal(size=truth.shape)
            result = pr.track(
                {"t": t, "x": y[:, 0], "y": y[:, 1]}, time="t", value=["x", "y"], model="motion"
            )
            truth, flagged = truth.T.ravel(), result["is_anomaly"] | result["is_change"]
            held = (result["lower"] <= truth) & (truth <= result["upper"])
            score = (
                np.mean((result["estimate"] - truth) ** 2),
                held.mean(),
                coverage(result),
                flagged.sum() / 2,
            )
            scores.setdefault(name, []).append(score)
    for name, runs in scores.items():
        square, held, predicted, events = np.mean(runs, axis=0)
        print(
            f"{name}: error {square**0.5:.2f} of the noise, intervals hold {held:.1%} of true positions and "
            f"{predicted:.1%} of next readings, {events * RUNS:.0f} false events in {RUNS * ROWS:,} rows"
        )


def coverage(result):
    y, lower, upper = (result[name] for name in ("observed", "predicted_lower", "predicted_upper"))
    return ((lower <= y) & (y <= upper))[np.isfinite(y + lower)].mean()


def recorded():
    result = pr.track(data_folder() / "gps" / "cerknicko-jezero.csv", lat="lat", lon="lon")
    print(f"{result.summary()}\nIts intervals hold {coverage(result):.1%} of next readings.")


if __name__ == "__main__":
    agreement()
    nees()
    late()
    simulated()
    recorded()
