"""Simulated drifting sensors with uneven times, spikes, gaps and steps, against a smoother told the truth."""

import numpy as np

import priorly as pr

NOISE_SD = 0.5


def sensor(rng, length, drift_var, steps):
    """Times, readings, the true signal, the rows of the steps, and which rows are spikes."""
    gaps = rng.exponential(1.0, length) * np.where(rng.random(length) < 0.002, 30.0, 1.0)
    moves = np.sqrt(drift_var * gaps) * rng.standard_normal(length)
    slots = (np.arange(steps) + rng.uniform(0.15, 0.85, steps)) * length / max(steps, 1)
    rows = slots.astype(int)
    moves[rows] += 8 * NOISE_SD * rng.choice([-1, 1], steps)
    truth = 20.0 + np.cumsum(moves)
    spikes = rng.random(length) < 0.02
    y = truth + NOISE_SD * rng.standard_normal(length)
    y += spikes * rng.choice([-1, 1], length) * rng.uniform(6, 30, length) * NOISE_SD
    missing = rng.random(length) < 0.05
    missing[rows] = False
    return np.cumsum(gaps), np.where(missing, np.nan, y), truth, rows, spikes & ~missing


def oracle(t, y, rows, spikes, drift_var):
    drift = drift_var * np.diff(t, prepend=t[0])
    drift[rows] += 1e6
    return pr.Kalman(Q=drift[:, None, None], R=NOISE_SD**2).smooth(np.where(spikes, np.nan, y)).mean


def measure(rng, length, drift_var, steps, series):
    errors, best, covered, missed, false, caught, wrong = [], [], [], 0, 0, [], 0
    for _ in range(series):
        t, y, truth, rows, spikes = sensor(rng, length, drift_var, steps)
        result = pr.track({"time": t, "value": y}, time="time")
        errors.append(result["estimate"] - truth)
        best.append(oracle(t, y, rows, spikes, drift_var) - truth)
        covered.append((result["lower"] <= truth) & (truth <= result["upper"]))
        near = np.abs(np.flatnonzero(result["is_change"])[:, None] - rows) <= 3
        missed += np.sum(~near.any(axis=0))
        false += len(near) - np.sum(near.any(axis=0))
        caught.extend(result["is_anomaly"][spikes])
        wrong += np.sum(result["is_anomaly"] & ~spikes)
    ratio, per = np.sqrt(np.mean(np.square(errors)) / np.mean(np.square(best))), 1e4 / (length * series)
    print(
        f"{series:>3} x {length:>6} rows, drift {drift_var:<6} RMSE {ratio:.3f} of the oracle's, "
        f"coverage {np.mean(covered):.1%}, steps missed {missed} of {steps * series}, "
        f"spikes caught {np.mean(caught):.1%}; per 10,000 rows {false * per:.2f} false changes "
        f"and {wrong * per:.1f} false anomalies",
        flush=True,
    )


def main():
    rng = np.random.default_rng(0)
    for length, steps, series in ((300, 1, 100), (2000, 3, 25), (20_000, 20, 3)):
        for drift_var in (0.0003, 0.003, 0.03):
            measure(rng, length, drift_var, steps, series)


if __name__ == "__main__":
    main()
