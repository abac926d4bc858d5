"""Motion and the nonlinear filters beside filterpy. Each pair must agree before it is timed."""

import numba
import numpy as np
from filterpy import kalman

import priorly as pr
from benchmarks.timing import duration, race, report

DENSITY, NOISE = 0.5, 2.0
X0, P0 = np.array([100.0, 50.0, 1.0, 0.5]), np.diag([9.0, 9.0, 0.1, 0.1])
Q, R = 0.01 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1]], np.eye(2)), np.diag([1.0, 4e-4])
GLIDE = np.eye(4) + np.eye(4, k=2)


def glide(x, dt=1.0):
    return np.array([x[0] + dt * x[2], x[1] + dt * x[3], x[2], x[3]])


def radar(x):
    return np.array([np.hypot(x[0], x[1]), np.arctan2(x[1], x[0])])


def radar_jacobian(x):
    square = x[0] ** 2 + x[1] ** 2
    length = np.sqrt(square)
    return np.array([[x[0] / length, x[1] / length, 0.0, 0.0], [-x[1] / square, x[0] / square, 0.0, 0.0]])


def glide_jacobian(x):
    return GLIDE


def contest(work, ours, theirs, target, steps):
    for found, expected in zip(ours(), theirs(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    report(work, race({"priorly": ours, "filterpy": theirs}), target, steps)


def moments(trace):
    return trace.mean, trace.cov


def prepared(peer):
    peer.x, peer.P, peer.Q, peer.R = X0.copy(), P0.copy(), Q, R
    return peer


def last_of(live, y, times=None):
    for row, reading in enumerate(y):
        live.update(reading, t=times and times[row])
    return live.belief.mean, live.belief.cov


def unscented(steps):
    plain = pr.NonlinearKalman(glide, radar, Q, R, X0, P0)
    y = plain.replace(Q=Q / steps).simulate(steps, seed=0)  # stays clear of the bearing's seam

    def peer(f, h):
        return prepared(
            kalman.UnscentedKalmanFilter(4, 2, 1.0, h, f, kalman.MerweScaledSigmaPoints(4, 1, 2, 0))
        )

    def smoothed(f, h):
        theirs = peer(f, h)
        return theirs.rts_smoother(*theirs.batch_filter(y))[:2]

    def compare(kind, f, h, target):
        """filterpy gets the same functions."""
        model = plain.replace(f=f, h=h)
        contest(
            f"unscented, {kind}, {steps:,} steps",
            lambda: moments(model.filter(y)),
            lambda: peer(f, h).batch_filter(y),
            target,
            steps,
        )
        if steps == 1000:
            contest(
                f"unscented smoother, {kind}",
                lambda: moments(model.smooth(y)),
                lambda: smoothed(f, h),
                2,
                steps,
            )
            contest(
                f"unscented live, {kind}",
                lambda: last_of(model.online(), y),
                lambda: [part[-1] for part in peer(f, h).batch_filter(y)],
                2,
                steps,
            )

    compare("plain", glide, radar, 2)
    compare("compiled", *COMPILED[:2], 30)
    return plain, y


def extended(plain, y):
    def compare(kind, f, h, f_jacobian, h_jacobian, target):
        model = plain.replace(f=f, h=h, f_jacobian=f_jacobian, h_jacobian=h_jacobian, method="extended")

        def theirs():
            peer, (means, covs) = (
                prepared(kalman.ExtendedKalmanFilter(4, 2)),
                (np.empty((len(y), 4)), np.empty((len(y), 4, 4))),
            )
            peer.F = GLIDE
            for row, reading in enumerate(y):
                peer.predict()
                peer.update(reading, h_jacobian, h)
                means[row], covs[row] = peer.x, peer.P
            return means, covs

        contest(f"extended, {kind}", lambda: moments(model.filter(y)), theirs, target, len(y))

    compare("plain", glide, radar, glide_jacobian, radar_jacobian, 2)
    compare("compiled", *COMPILED, 10)


def particles(plain, y):
    for kind, changes in (
        ("compiled", {"f": COMPILED[0], "h": COMPILED[1]}),
        ("vectorized", {"vectorized": True}),
    ):
        model = plain.replace(method="particle", **changes)
        seconds = race({"priorly": lambda model=model: moments(model.filter(y[:200]))})["priorly"]
        print(f"{f'1,000 particles, {kind}':<52} {duration(seconds / 200):>9}")


def uneven(dims, steps):
    t = np.cumsum(np.random.default_rng(0).exponential(1.0, steps))
    model = pr.Motion(dims, process_density=DENSITY, noise_var=NOISE, P0=10)
    y, gaps, n = (
        model.simulate(steps, t=t, seed=0).reshape(steps, dims),
        np.diff(t, prepend=t[0]).tolist(),
        2 * dims,
    )
    drift, blocks = (
        np.eye(n, k=dims),
        [np.kron(part, np.eye(dims)) for part in ([[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]])],
    )
    terms, identity = DENSITY * np.reshape(blocks, (3, -1)), np.eye(n)

    def theirs(smooth=False):
        # F and Q are built about as quickly as NumPy allows, and faster than by filterpy's own helpers.
        peer, means, covs = kalman.KalmanFilter(n, dims), np.empty((steps, n)), np.empty((steps, n, n))
        peer.x, peer.P, peer.H, peer.R = np.zeros(n), 10 * identity, np.eye(dims, n), NOISE * np.eye(dims)
        moves, noises = [], []
        for row, gap in enumerate(gaps):
            moves.append(identity + gap * drift)
            noises.append(np.dot((gap**3 / 3, gap**2 / 2, gap), terms).reshape(n, n))
            peer.predict(F=moves[-1], Q=noises[-1])
            peer.update(y[row])
            means[row], covs[row] = peer.x, peer.P
        return peer.rts_smoother(means, covs, moves, noises)[:2] if smooth else (means, covs)

    contest(
        f"Motion, {dims}-D, {steps:,} uneven steps", lambda: moments(model.filter(y, t=t)), theirs, 20, steps
    )
    if (dims, steps) == (2, 1000):
        contest(
            "Motion smoother, 2-D", lambda: moments(model.smooth(y, t=t)), lambda: theirs(True), 10, steps
        )
        times = t.tolist()
        for window in (0, 20):
            contest(
                f"Motion live, 2-D, window {window}",
                lambda window=window: last_of(model.online(window), y, times),
                lambda: [part[-1] for part in theirs()],
                10,
                steps,
            )


COMPILED = [numba.njit(function) for function in (glide, radar, glide_jacobian, radar_jacobian)]

if __name__ == "__main__":
    print(f"{'per step':<52} {'priorly':>9} {'peer':>9}")
    unscented(100)
    problem = unscented(1000)
    extended(*problem)
    particles(*problem)
    for size in ((2, 100), (2, 1000), (2, 10_000), (1, 1000), (3, 1000)):
        uneven(*size)
