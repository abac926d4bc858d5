"""Several NUTS chains: warmed up together, and run until their draws can be trusted."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from priorly._arrays import Floats
from priorly.numerics import nuts
from priorly.numerics.bridge import bridge_evidence
from priorly.numerics.diagnostics import HIGHEST_R_HAT, Mixing, mixing
from priorly.numerics.importance import MEAN_ERROR, SD_ERROR
from priorly.numerics.metric import Metric
from priorly.numerics.progress import Progress
from priorly.numerics.target import Sample, Target

CHAINS = 4
_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS = 1000, 400, 16_000  # per chain
_MOST_NUMBERS = 4e7  # in the draws that are kept; longer runs are thinned
_ACCEPTANCE = 0.8
_SLOWING, _MOST_SLOWINGS = 0.6, 3  # a factor on the step, which is applied while there are divergences
_DIVERGENT_SHARE = 0.001  # of the draws, up to which the mass that they miss is too small to matter
# Estimated seconds: for the larger first run, after which a passable result is kept, and after which any is.
_CHEAP, _AMPLE, _BUDGET = 0.1, 1.0, 60.0
_MOST_REPEATS = 4  # times the cost of the first run, if that is more than the budget
_FAILING = 1.5  # times the error that is aimed at
_STUCK = 1.5  # an R-hat that more draws will not mend
_CHUNK, _WORTH_A_THREAD = 0.1, 1e-3  # estimated seconds
_GAIN = 1.5  # of the step's adaptation
_STRAY = 4.0  # sds of the error in the estimate of a chain's log mass
_APPROACH, _MOST_APPROACHES = 10, 40  # iterations in each window on the way to the typical set
_WINDOWS, _LAST_WINDOW = (30, 50, 100), 40  # that learn the metric, and then the step alone


class ChainDraws(NamedTuple):
    draws: Floats  # (chain, draw, coordinate)
    statistics: Floats


class ChainSet:
    """The chains share a metric and a step, so each learns from the draws of all."""

    def __init__(self, target: Target, starts: Floats, rng: np.random.Generator, progress: Progress) -> None:
        self.target, self.positions, self.progress = target, starts.copy(), progress
        self.rngs = rng.spawn(len(starts))
        self.metric, self.log_step = Metric.diagonal(np.ones(target.dims)), -math.log(target.dims) / 4
        self.spent, self.leapfrogs = 0.0, 8.0  # estimated seconds so far, and steps per recent iteration

    @property
    def step_cost(self) -> float:
        return self.target.cost + self.target.dims * (len(self.metric.stretch) + 4) * 4e-10

    def run(
        self, count: int, *, gain: float = 0.0, depth: int = nuts.MOST_DEPTH, thinning: int = 1
    ) -> ChainDraws:
        """`count` draws of each chain, each the last of `thinning`. With a `gain`, the step adapts."""
        chains, dims = self.positions.shape
        result = ChainDraws(np.empty((chains, count, dims)), np.empty((chains, count * thinning, 4)))
        done, stop = [0] * chains, threading.Event()
        stage = "NUTS is warming up" if gain else "NUTS is sampling"

        def advance(chain: int) -> None:
            kernel, model = self.target.compiled_nuts() or (_PYTHON_NUTS, self.target)
            tuning, rng = np.array([self.log_step, _ACCEPTANCE, gain, 0.0, depth]), self.rngs[chain]
            budget, scratch = int(_CHUNK / self.step_cost) + 1, nuts.scratch_for(dims)
            for first in range(0, count, size := max(int(1e5 / dims / thinning), 1)):
                block, filled = rng.standard_normal((min(size, count - first) * thinning, dims)), 0
                while filled < len(block) and not stop.is_set():
                    rows = block[filled:], result.statistics[chain, done[chain] :]
                    made = kernel(
                        model, self.metric, self.positions[chain], *rows, tuning, budget, rng, scratch
                    )
                    filled, done[chain] = filled + made, done[chain] + made
                    self.progress.show(stage, sum(done), chains * count * thinning)
                if stop.is_set():
                    return
                result.draws[chain, first : first + size] = block[thinning - 1 :: thinning]

        work = count * thinning * self.leapfrogs * self.step_cost
        _on_threads(advance, chains, stop, work > _WORTH_A_THREAD and self.target.compiled_nuts() is not None)
        self.leapfrogs = result.statistics[..., nuts.LEAPFROGS].mean() + 1
        self.spent += chains * count * thinning * self.leapfrogs * self.step_cost
        if gain:
            self.log_step = float(np.median(result.statistics[:, count // 2 :, nuts.LOG_STEP].mean(axis=1)))
        return result

    def approach(self) -> None:
        """Short windows with a diagonal metric, until no chain's log density is still rising."""
        slopes = abs(self.target.gradients(self.positions)[1]).mean(axis=0)
        self.metric, before = Metric.diagonal(np.clip(slopes, 1.0, 1e30) ** -0.5), np.full(CHAINS, -np.inf)
        for window in range(_MOST_APPROACHES):
            run = self.run(_APPROACH, gain=2 * _GAIN, depth=6)
            self.learn(run.draws[:, _APPROACH // 3 :], directions=window % 4 == 3)
            heights = run.statistics[:, _APPROACH // 2 :, nuts.LOG_DENSITY].mean(axis=1)
            if window >= 2 and (heights - before).max() < 2 * math.sqrt(self.target.dims) + 2:
                break
            before = heights

    def warm_up(self, windows: tuple[int, ...]) -> None:
        for count in windows:
            run = self.run(count, gain=_GAIN, depth=8)
            self.learn(
                self._without_strays(ChainDraws(*(part[:, count // 5 :] for part in run))), recentre=True
            )
        self.run(_LAST_WINDOW, gain=_GAIN)

    def _without_strays(self, run: ChainDraws) -> Floats:
        """A chain that is caught where there is next to no mass is replaced by the best one."""
        gradients = self.target.gradients(run.draws.reshape(-1, self.target.dims))[1].reshape(run.draws.shape)
        log_volumes = np.log(run.draws.std(axis=1) / gradients.std(axis=1)).sum(axis=1) / 2
        masses = np.nan_to_num(
            run.statistics[..., nuts.LOG_DENSITY].mean(axis=1) + log_volumes, nan=-np.inf, posinf=-np.inf
        )
        is_stray = masses < masses.max() - _STRAY * math.sqrt(10 + self.target.dims)
        draws: Floats = run.draws[np.where(is_stray, masses.argmax(), np.arange(len(masses)))]
        return draws

    def learn(self, draws: Floats, *, directions: bool = True, recentre: bool = False) -> None:
        chains, _, dims = draws.shape
        if recentre and (better := self.target.recentred(draws.reshape(-1, dims))):
            self.target, draws = better[0], better[1].reshape(chains, -1, dims)
        self.positions = draws[:, -1].copy()
        gradients = self.target.gradients(draws.reshape(-1, dims))[1].reshape(draws.shape)
        centred = [
            np.nan_to_num(own - own.mean(axis=1, keepdims=True)).reshape(-1, dims)
            for own in (draws, gradients)
        ]
        # A direction costs two passes over the coordinates, and all together should not outweigh the density.
        most = int(12 + self.target.cost / (dims * 4e-10)) if directions else 0
        self.metric = Metric.fitted(centred[0], centred[1], most, self.metric.scale / 3)
        self.log_step = max(self.log_step, -math.log(dims) / 4 - 1)


def sample_nuts(
    target: Target,
    starts: Floats,
    rng: np.random.Generator,
    progress: Progress,
    cov: Floats | None,
    *,
    is_patient: bool,
) -> Sample:
    """`cov` is that of a Laplace fit, near which the chains start, if there is one.

    Unless `is_patient`, it stops as soon as it is clear that the budget will not be enough.
    """
    sampler = ChainSet(target, starts, rng, progress)
    if cov is None:
        sampler.approach()
    else:
        sampler.metric = Metric.of_covariance(cov)
    sampler.warm_up(_WINDOWS if cov is None else _WINDOWS[:2])
    count = _DRAWS if CHAINS * _DRAWS * sampler.leapfrogs * sampler.step_cost < _CHEAP else _FEWEST_DRAWS
    run, slowings, is_retuned = sampler.run(count), 0, False
    budget = max(_BUDGET, _MOST_REPEATS * sampler.spent)
    while True:
        points = _folded(sampler.target, run.draws)
        mixed = mixing(sampler.target.quantities(points).reshape(*run.draws.shape[:2], -1))
        divergences, made = int(run.statistics[..., nuts.DIVERGED].sum()), run.statistics.shape[1]
        diverges, lacking = divergences > _DIVERGENT_SHARE * CHAINS * made, _shortfall(mixed, made)
        failures = _failures(sampler.target, mixed) + ([_divergence(sampler.target, run)] if diverges else [])
        is_slow = lacking > 3 and mixed.effective.min() < CHAINS * made / 5
        is_stuck = is_retuned and mixed.r_hat.max() > _STUCK
        needed = lacking / _FAILING**2 * CHAINS * made * sampler.leapfrogs * sampler.step_cost
        if is_retuned and failures and not is_patient and sampler.spent < budget < needed:
            failures[-1] += " (method='sample' would go on for longer)"
            break
        if is_stuck or sampler.spent > budget or (not failures and (lacking <= 1 or sampler.spent > _AMPLE)):
            break
        if (diverges and slowings < _MOST_SLOWINGS) or (not is_retuned and is_slow):
            # These draws teach far more than the warm-up did.
            sampler.learn(run.draws[:, :: -1 - run.draws.shape[1] // 500][:, ::-1], recentre=True)
            sampler.warm_up(())
            slowings, is_retuned = slowings + bool(divergences), True
            sampler.log_step += slowings * math.log(_SLOWING)
            run = sampler.run(count)
        elif made < _MOST_DRAWS and lacking > 1:
            run = _extended(sampler, run, min(int(made * np.clip(1.2 * lacking, 1.3, 4)), _MOST_DRAWS))
        else:
            break
    diagnostics = {
        "r_hat": float(mixed.r_hat.max()),
        "effective_draws": float(mixed.effective.min()),
        "divergences": divergences,
    }
    evidence = partial(bridge_evidence, sampler.target, points, sampler.metric, int(rng.integers(1 << 62)))
    weights = np.full(len(points), 1 / len(points))
    return Sample(sampler.target, points, weights, "NUTS", diagnostics, evidence, failures, CHAINS)


def _extended(sampler: ChainSet, run: ChainDraws, wanted: int) -> ChainDraws:
    """To `wanted` iterations. Every other draw is dropped as often as memory demands."""
    draws, made = run.draws, run.statistics.shape[1]
    thinning = round(made / draws.shape[1])
    while wanted > thinning * max(_MOST_NUMBERS / (CHAINS * draws.shape[2]), _FEWEST_DRAWS):
        draws, thinning = draws[:, 1::2], 2 * thinning
    more = sampler.run(math.ceil((wanted - made) / thinning), thinning=thinning)
    return ChainDraws(np.hstack([draws, more.draws]), np.hstack([run.statistics, more.statistics]))


def _shortfall(mixed: Mixing, made: int) -> float:
    """By what factor the draws are too few. An sd that no run could settle is let go."""
    for_sds = (mixed.sd_error.max() / SD_ERROR) ** 2
    for_sds = for_sds if for_sds * made < _FAILING**2 * _MOST_DRAWS else 0.0
    for_r_hat = (mixed.r_hat.max() - 1) / (HIGHEST_R_HAT - 1)
    return float(max(MEAN_ERROR**-2 / mixed.effective.min(), for_sds, for_r_hat))


def _failures(target: Target, mixed: Mixing) -> list[str]:
    if not (r_hat := mixed.r_hat.max()) <= HIGHEST_R_HAT:
        return [f"the chains disagree about {target.name(int(mixed.r_hat.argmax()))} (R-hat is {r_hat:.3f})"]
    if (effective := mixed.effective.min()) < (_FAILING * MEAN_ERROR) ** -2:
        return [f"{target.name(int(mixed.effective.argmin()))} has only {effective:.0f} effective draws"]
    if mixed.sd_error.max() > _FAILING * SD_ERROR:
        name = target.name(int(mixed.sd_error.argmax()))
        return [f"the tails of {name} are so heavy that its sd is uncertain, though its interval is sound"]
    return []


def _divergence(target: Target, run: ChainDraws) -> str:
    """Names the quantity whose values at the divergences stand out most."""
    chains, steps = np.nonzero(run.statistics[..., nuts.DIVERGED])
    values = target.quantities(run.draws[:, :: 1 + run.draws.shape[1] // 100].reshape(-1, target.dims))
    there = target.quantities(run.draws[chains, steps * run.draws.shape[1] // run.statistics.shape[1]][:200])
    ranks = np.mean([(values < own).mean(axis=0) for own in there], axis=0)
    column = int(np.where(np.ptp(values, axis=0) > 1e-12, abs(ranks - 0.5), 0.0).argmax())
    side = "high" if ranks[column] > 0.5 else "low"
    return f"{len(steps)} paths diverged, mostly where {target.name(column)} is {side}"


def _folded(target: Target, draws: Floats) -> Any:
    """All chains in one labelling, whose anchor is refined as in k-means."""
    points, pivot = draws.reshape(-1, target.dims), draws[0]
    for _ in range(3):
        target.anchor(pivot.mean(axis=0), pivot.std(axis=0))
        if (pivot := target.folded(points)) is points:
            break
    return pivot


def _on_threads(task: Any, count: int, stop: threading.Event, is_worthwhile: bool) -> None:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not is_worthwhile or cores == 1:
        for index in range(count):
            task(index)
        return
    with ThreadPoolExecutor(min(cores, count)) as pool:
        try:
            futures = [pool.submit(task, index) for index in range(count)]
            while wait(futures, timeout=0.2).not_done:  # without a timeout, Windows would ignore Ctrl-C
                pass
        finally:
            stop.set()
    for future in futures:
        future.result()


def _python_gradient(target: Target, point: Floats, gradient: Floats) -> float:
    (value,), gradient[:] = target.gradients(point[None])
    return float(value) if np.isfinite(gradient).all() else -math.inf


_PYTHON_NUTS = nuts.transitions(_python_gradient)
