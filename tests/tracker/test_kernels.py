"""The tracker's passes against one dense Gaussian over all rows, which has other mathematics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.linalg import block_diag, expm, solve_continuous_lyapunov

from priorly.tracker import priors
from priorly.tracker.events import SizePrior, weigh_events, windows_of
from priorly.tracker.kernels import layout as k
from priorly.tracker.kernels.chains import backward, forward
from priorly.tracker.kernels.smoothing import forecast_errors
from priorly.tracker.likelihoods import BernoulliReadings, CountReadings
from priorly.tracker.passes import Mode, Structure

THETA = np.array([0.3, 0.02, 0.01, 20.0, 0.2, 0.3, 3.0, 0.01, 0.02, 1.5, 0.1])
COUNT, SIZE = 70, 8


@pytest.fixture(scope="module")
def structure():
    rng = np.random.default_rng(0)
    rows = np.zeros(COUNT, k.ROW)
    rows["gap"][1:] = rng.exponential(1.0, COUNT - 1)
    t = np.cumsum(rows["gap"])
    rows["y"] = np.sin(t) + 2.0 * (np.arange(COUNT) >= 20) + 0.4 * rng.standard_normal(COUNT)
    rows["y"][[0, 30, 31]], rows["is_spike"][40] = np.nan, 1
    rows["noise_weight"], rows["drift_weight"] = np.linspace(0.5, 2, COUNT), np.linspace(2, 1, COUNT)
    rows["site_var"] = rng.random(COUNT) / 10
    for row, jump in ((20, (2.5, 50.0, k.STEP)), (50, (0.2, 3.0, k.BEND))):
        rows["jump_size"][row], rows["jump_var"][row], rows["jump_kind"][row] = jump
    loadings = np.column_stack([np.cos(t), np.sin(t), np.cos(2 * t), np.sin(2 * t)])
    return Structure(rng.random((4, SIZE - k.HEAD)), 0.5, rows, loadings)


class Joint:
    """Every state as a sum of all the shocks before it, with transitions by Van Loan's exponential."""

    def __init__(self, structure, theta=THETA, jumps=(20, 50)):
        noise, level, slope, life, rough, smooth, fade = theta[:7]
        rows, shapes = structure.rows, structure.shapes
        fading = np.array([[-1 / fade, 1], [0, -1 / fade]])
        drift = block_diag([[0, 1], [0, -1 / life]], fading, np.zeros((4, 4)))
        density = np.diag(
            [level, 2 * slope / life, 2 * rough / fade, 4 * smooth / fade**3, *theta[7:9] @ shapes[:2]]
        )
        seasons = theta[9:] @ shapes[2:]
        first = np.diag([100 + 4 * seasons.sum(), slope, 0, 0, *seasons])
        first[2:4, 2:4] = solve_continuous_lyapunov(fading, -density[2:4, 2:4])
        reach, shocks, means = np.zeros((COUNT, SIZE, COUNT, SIZE)), [], np.zeros((COUNT, SIZE))
        means[0, 0] = structure.level
        for index, row in enumerate(rows):
            whole = expm(row["gap"] * np.block([[-drift, density], [0 * drift, drift.T]]))
            move = whole[SIZE:, SIZE:].T
            added = move @ whole[:SIZE, SIZE:]
            added[:4, :4] *= row["drift_weight"]
            if index in jumps:
                added[row["jump_kind"], row["jump_kind"]] += row["jump_var"]
                means[index, row["jump_kind"]] = row["jump_size"]
            shocks.append(added if index else first)
            reach[index] = np.tensordot(move, reach[index - 1], 1) if index else 0
            reach[index, :, index] = np.eye(SIZE)
        sensors = np.column_stack([np.tile([1, 0, 1, 0], (COUNT, 1)), structure.loadings])
        self.marks = np.einsum("ti,tisj->tsj", sensors, reach)
        self.steady_marks = self.marks - reach[:, k.DISTURBANCE]
        self.shocks, self.means = block_diag(*shocks), means.ravel()
        flat = self.marks.reshape(COUNT, -1)
        self.mean, self.cov = flat @ self.means, flat @ self.shocks @ flat.T
        self.noise = noise * rows["noise_weight"] + rows["site_var"]
        self.y, self.used = rows["y"], ~np.isnan(rows["y"]) & (rows["is_spike"] == 0)
        self.inverse = np.linalg.inv((self.cov + np.diag(self.noise))[np.ix_(self.used, self.used)])
        self.residuals = (self.y - self.mean)[self.used]

    def given(self, row, others):
        others = others & self.used
        weights = np.linalg.solve(
            (self.cov + np.diag(self.noise))[np.ix_(others, others)], self.cov[others, row]
        )
        return self.mean[row] + weights @ (self.y - self.mean)[others], self.cov[
            row, row
        ] - weights @ self.cov[others, row]

    def shock_statistics(self):
        marks = self.marks[self.used][:, :, :3]
        weighted = np.tensordot(self.inverse, marks, 1)
        return np.tensordot(self.residuals, weighted, 1), (marks * weighted).sum(axis=0)


def test_the_filter_and_the_smoother(structure):
    joint, order = Joint(structure), np.arange(COUNT)
    passed, steady = structure.filter(THETA, with_disturbance=True), np.empty((COUNT, 2))
    smoothed, _ = passed.smooth(windows_of(structure.rows), steady)
    before = np.array([joint.given(row, order < row) for row in order]).T
    around = np.array([joint.given(row, order != row) for row in order]).T
    assert_allclose([passed.filtered["mean"], passed.filtered["var"]], before, rtol=1e-6)
    assert_allclose([smoothed["cavity_mean"], smoothed["cavity_var"]], around, rtol=1e-6)
    assert_allclose([smoothed["score"][:, :3], smoothed["information"]], joint.shock_statistics(), atol=1e-7)
    marks = joint.steady_marks.reshape(COUNT, -1)
    shared = marks @ joint.shocks @ joint.marks.reshape(COUNT, -1)[joint.used].T
    var = np.diag(marks @ joint.shocks @ marks.T - shared @ joint.inverse @ shared.T)
    assert_allclose(
        steady.T, [marks @ joint.means + shared @ joint.inverse @ joint.residuals, var], rtol=1e-5
    )


def test_each_lane_is_its_own_filter(structure):
    thetas = THETA[:, None] * np.exp(np.random.default_rng(0).standard_normal((k.PARAMETERS, 8)))
    for theta, (mean, var, _) in zip(thetas.T, structure.predict(thetas, COUNT).T, strict=True):
        alone = structure.filter(theta.copy()).filtered
        assert_allclose([mean, var], [alone["mean"], alone["var"]], rtol=1e-9)


def test_the_gains_solve_generalised_least_squares(structure):
    joint, passed = Joint(structure), structure.filter(THETA)
    columns = np.random.default_rng(0).standard_normal((COUNT, 11))
    seen = columns[joint.used]
    assert_allclose(passed.gram(columns), seen.T @ joint.inverse @ seen, atol=1e-7)
    assert_allclose(passed.solve(columns[:, 0])[joint.used], joint.inverse @ seen[:, 0], atol=1e-8)


def test_a_jump_is_placed_as_if_it_were_not_there(structure):
    passed, windows = structure.filter(THETA), windows_of(structure.rows)
    smoothed, saved = passed.smooth(windows)
    cross = passed.cross_information(windows, np.array([k.STEP, k.BEND]), saved)
    prior = SizePrior(3.0, 0.3, 0.0, False, True)
    odds = weigh_events(structure.rows, smoothed, windows, cross, np.zeros(COUNT), prior, 0.0, 0)
    for other, rows in ((50, slice(3, 35)), (20, slice(35, COUNT - 2))):
        score, information = Joint(structure, jumps=[other]).shock_statistics()
        assert_allclose(odds.variances[rows], 1 / information[rows], rtol=1e-5)
        assert_allclose(odds.sizes[rows], score[rows] / information[rows], rtol=1e-4, atol=1e-6)


def test_past_forecasts_come_from_the_innovations(structure):
    joint, horizons, errors = Joint(structure), np.array([1, 4, 9]), np.empty((3, 2))
    forecast_errors(
        structure.rows, *structure.filter(THETA), np.ones(COUNT), np.array([45, 55]), horizons, errors
    )
    for column, target in enumerate((45, 55)):
        for horizon, error in zip(horizons, errors[:, column], strict=True):
            known = Joint(structure, jumps=[row for row in (20, 50) if row <= target - horizon])
            mean, var = known.given(target, np.arange(COUNT) <= target - horizon)
            assert error == pytest.approx(abs(joint.y[target] - mean) / (var + joint.noise[target]) ** 0.5)


def test_fisher_scoring_finds_the_mode_and_its_evidence(structure):
    free, table = np.array([k.NOISE_VAR, k.LEVEL_VAR]), priors.Prior().table(70.0, of_rate=False)

    joint, drifting = (Joint(structure, np.r_[0.0, level, THETA[2:]]) for level in (0.0, 1.0))
    used = np.ix_(joint.used, joint.used)

    def log_density(logs):
        noise, level = np.exp(logs)
        cov = joint.cov + level * (drifting.cov - joint.cov)
        cov = (cov + np.diag(joint.noise + noise * structure.rows["noise_weight"]))[used]
        root = np.linalg.cholesky(cov)
        terms = stats.norm.logpdf(np.linalg.solve(root, joint.residuals)) - np.log(root.diagonal())
        sds = np.exp(logs / 2)
        return terms[1:].sum() + np.sum(
            stats.halfcauchy.logpdf(sds, scale=table[0, free] ** 0.5) + np.log(sds / 2)
        )

    mode = structure.fit(Mode(THETA, free), table, 1.0)
    grid = [log_density(np.array([a, b])) for a in np.arange(-14.0, 2.0) for b in np.arange(-14.0, 2.0)]
    assert log_density(np.log(mode.theta[free])) > max(grid) - 0.15
    assert mode.evidence == pytest.approx(np.log(np.exp(grid).sum()), abs=0.7)


@pytest.mark.parametrize(
    ("likelihood", "y", "pmf"),
    [
        (BernoulliReadings(-2.0), 1.0, lambda y, rate: rate),
        (CountReadings(1.0, 2.5), 0.0, lambda y, rate: stats.nbinom(2.5, 2.5 / (2.5 + rate)).pmf(y)),
        (CountReadings(3.0, 900.0), 60.0, lambda y, rate: stats.nbinom(900, 900 / (900 + rate)).pmf(y)),
    ],
)
def test_a_site_matches_the_tilted_moments(likelihood, y, pmf):
    x = np.linspace(-12, 12, 4001)
    tilted = pmf(y, likelihood.original(x)) * stats.norm(0.5, 2.0).pdf(x)
    mass, mean, square = (integrate.trapezoid(tilted * x**power, x) for power in range(3))
    [site], [site_var], [log_mass] = likelihood.match(np.array([y]), np.array([0.5]), np.array([4.0]))
    var = 1 / (1 / 4.0 + 1 / site_var)
    expected = [mean / mass, square / mass - (mean / mass) ** 2, np.log(mass)]
    assert [var * (0.5 / 4.0 + site / site_var), var, log_mass] == pytest.approx(expected, rel=5e-3)


@pytest.mark.parametrize("rate", [0.05, 3.0, 80.0, 5000.0])
def test_quantiles_of_counts(rate):
    levels = np.array([0.01, 0.3, 0.5, 0.975])
    found = CountReadings(np.log(rate), 4.0).quantiles(np.zeros(1), np.zeros(1), levels[:, None])
    assert_allclose(found[:, 0], stats.nbinom(4, 4 / (4 + rate)).ppf(levels), rtol=0.03 * (rate > 500))


def test_the_chain_against_all_its_paths():
    emissions, drift, leap = np.random.default_rng(0).random((4, 3)), 0.3, 0.1
    walk = (1 - drift) * np.eye(3) + drift / 2 * np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1]])
    move = (1 - leap) * walk + leap / 3
    paths = np.einsum(
        "a,ab,b,bc,c,cd,d->abcd", emissions[0] / 3, move, emissions[1], move, emissions[2], move, emissions[3]
    )
    predicted, posterior, leaps = np.empty((6, 3)), emissions.copy(), np.empty(4)
    assert forward(emissions, drift, leap, predicted) == pytest.approx(np.log(paths.sum()))
    backward(posterior, drift, leap, predicted, np.empty((2, 3)), leaps)
    assert_allclose(posterior[1], paths.sum(axis=(0, 2, 3)) / paths.sum())
    assert leaps[2] == pytest.approx((paths.sum(axis=(0, 3)) * leap / 3 / move).sum() / paths.sum())
