"""The tracker without hindsight: the same model, deciding about spikes and jumps as the rows arrive.

A reading far from its prediction is held back as a spike. Errors that stay on one side add up
(a CUSUM), and then the level jumps, so the filter cannot lock itself out.
"""

import dataclasses
import math
from typing import ClassVar, Self

import numpy as np

from priorly._arrays import Floats
from priorly._numba.jit import lean
from priorly._numba.simd import VECTOR, at, dot, padded, pointer
from priorly.sequential.model import SequenceModel
from priorly.sequential.recursion import Recursion, Widths
from priorly.streams.forward import filtering as f
from priorly.streams.forward.filtering import belief_at, learn, move, multiply, start, write_loadings
from priorly.streams.forward.model import Model
from priorly.streams.forward.scales import Numbers, Scale
from priorly.streams.forward.volatility import Rhythm, adapt, phase_of

# `params`; then come the model's parameters, its shapes, the frequencies and the noise's rhythm.
_STATES, _WAVES, _POWER, CENTRE, UNIT, _MEMORY, _DRIFT_FOLLOWS, _PATIENCE = range(8)
_LEAST_SPIKE, _LEAST_STEP, _SPIKE_ODDS, _SCATTER, _BINARY, _THETA = range(8, 14)

_STATUS = ("time", "readings", "noise_level", "rise", "fall", "run", "since_jump", "spare")
_TIME, _READINGS, _NOISE_LEVEL, _RISE, _FALL, _RUN, _SINCE_JUMP = range(7)

#: The step's outputs, all on the standard scale. `jump` is the size of one declared at this row, or 0.
#: `adjusted` is the reading less what the seasons and regressors were expected to add to it.
#: `change_probability` grows with the errors on one side, and passes 1/2 where a jump is declared.
FIELDS = (
    "predicted_mean",
    "predicted_var",
    "mean",
    "var",
    "score",
    "spike_probability",
    "jump",
    "run",
    "adjusted",
    "change_probability",
)

_ALLOWANCE, _CLIP, _ALARM = 1.0, 4.0, 8.5  # in standard deviations: three far readings make a jump


@lean
def step(params: Floats, state: Floats, row: Floats, out: Floats) -> float:
    """`row` holds the reading in its own units, the gap, and standardised regressors."""
    n, waves = int(params[_STATES]), int(params[_WAVES])
    belief, theta = belief_at(at(pointer(state, VECTOR), 8), n), at(pointer(params, VECTOR), _THETA)
    stride, shapes = belief.stride, at(theta, f.PARAMETERS)
    link, sensor = belief.spare, at(belief.spare, stride + 8)
    y, gap = _standard(params, row[0]), row[1]
    state[_TIME] += gap
    write_loadings(state[_TIME], at(shapes, 4 * stride), waves, sensor)
    for column in range(f.HEAD + 2 * waves, n):
        sensor[column] = row[2 + column - f.HEAD - 2 * waves]
    first, rhythm = not state[_READINGS], at(shapes, 4 * stride + waves)
    seasonal = rhythm[2 + int(phase_of(state[_TIME], rhythm[0], rhythm[1]))]
    if first:
        start(belief, theta, shapes)
        belief.mean[f.LEVEL], state[_NOISE_LEVEL] = 0.0 if math.isnan(y) else y, 1.0
    else:
        move(belief, theta, shapes, gap, seasonal * state[_NOISE_LEVEL] if params[_DRIFT_FOLLOWS] else 1.0)
    multiply(belief.cov, sensor, n, stride, link)
    mean, doubt = dot(belief.mean, sensor, 0, n), max(dot(link, sensor, 0, n), 0.0)
    noise = theta[f.NOISE_VAR] * seasonal * state[_NOISE_LEVEL]
    if params[_SCATTER]:
        rate = params[CENTRE] + params[UNIT] * mean
        noise *= 0.15 + 0.85 * max(rate * (1.0 - rate) if params[_BINARY] else rate, 0.0) / params[_SCATTER]
    variance, error = doubt + noise, y - mean
    score = error / math.sqrt(variance)
    out[0], out[1] = (math.nan, math.inf) if first else (mean, variance)
    out[2], out[3], out[4], out[5], out[6], out[7] = out[0], doubt, score, 0.0, 0.0, 0.0
    out[8], out[9] = error + belief.mean[f.LEVEL] + belief.mean[f.DISTURBANCE], 0.0
    if math.isnan(error):
        return 0.0

    state[_READINGS] += 1.0
    state[_SINCE_JUMP] += 1.0
    spike = 0.0
    if abs(error) > params[_LEAST_SPIKE]:
        odds = params[_SPIKE_ODDS] + 0.5 * score * score - math.log1p(score * score / 9.0)
        spike = 1.0 / (1.0 + math.exp(-odds))
    if abs(error) > params[_LEAST_STEP]:
        limit = _CLIP if abs(error) > params[_LEAST_SPIKE] else 0.75 * _CLIP
        push = min(max(score, -limit), limit) * (3.0 if spike > 0.9 and not params[_PATIENCE] else 1.0)
    else:
        push = 0.0
    state[_RISE], state[_FALL] = (
        max(state[_RISE] + push - _ALLOWANCE, 0.0),
        max(state[_FALL] - push - _ALLOWANCE, 0.0),
    )
    state[_RUN] = state[_RUN] + 1.0 if state[_RISE] + state[_FALL] > 0.0 else 0.0
    out[9] = min(1.0 / (1.0 + math.exp(_ALARM - max(state[_RISE], state[_FALL]))), 0.49)
    if state[_RISE if error > 0.0 else _FALL] > _ALARM and abs(score) > _ALLOWANCE:
        out[6], out[7] = error, state[_RUN]
        out[9] = 1.0 / (1.0 + math.exp(_ALARM - max(state[_RISE], state[_FALL]) - math.log(abs(score))))
        belief.mean[f.LEVEL] += error
        belief.cov[0] += 100.0 * variance
        if state[_SINCE_JUMP] < 2.0 * state[_RUN] + 4.0 and theta[f.SLOPE_VAR]:  # so it was the slope
            belief.cov[stride + 1] += min((error / state[_SINCE_JUMP]) ** 2, 1e6 * variance)
        link[f.LEVEL] += 100.0 * variance
        doubt, variance, error, spike = doubt + 100.0 * variance, 101.0 * variance, 0.0, 0.0
        state[_RISE] = state[_FALL] = state[_RUN] = state[_SINCE_JUMP] = 0.0
    precision = (1.0 - spike) / variance
    learn(belief, link, error, precision)
    out[2], out[3], out[5] = y - error + doubt * precision * error, doubt * (1.0 - doubt * precision), spike
    if first:
        return math.nan
    if params[_MEMORY] < math.inf:
        level = state[_NOISE_LEVEL]
        state[_NOISE_LEVEL] = adapt(
            level, level * score * score, min(state[_READINGS] + 2.0, params[_MEMORY])
        )
    return -0.5 * (min(score * score, 1e300) + math.log(2.0 * math.pi * out[1]))


@lean
def _standard(params: Floats, y: float) -> float:
    power = params[_POWER]
    if power == 0.5:
        y = math.copysign(math.sqrt(abs(y)), y)
    elif power == 0.0 and not math.isnan(y):
        y = math.log(y) if y > 0.0 else params[CENTRE] - 30.0  # far below anything seen
    standard = (y - params[CENTRE]) / params[UNIT]
    return math.copysign(1e100, standard) if abs(standard) > 1e100 else standard


@dataclasses.dataclass(frozen=True, eq=False)
class Follower(SequenceModel):
    """A learned tracker as a sequence model. `t` counts usual steps; its outputs are on `scale`.

    Attributes:
        memory: The rows over which the noise level adapts; inf keeps it fixed.
        patient: Whether a far reading is first taken for a spike, and not for a jump.
        scatter: For counts, the mean variance that their rate implies; else 0.
    """

    inputs: ClassVar = ("t", "x")

    scale: Scale
    numbers: Numbers
    theta: Floats
    shapes: Floats
    frequencies: Floats
    least_spike: float
    least_step: float
    spike_odds: float
    memory: float
    drift_follows: bool
    patient: bool
    scatter: float
    rhythm: Rhythm = dataclasses.field(default_factory=Rhythm)

    @classmethod
    def of(cls, model: Model) -> Self:
        rows = model.sheet.rows
        spikes, steps = np.count_nonzero(rows[:, f.IS_SPIKE]), np.count_nonzero(rows[:, f.LEVEL_DOUBT])
        return cls(
            model.scale,
            model.numbers,
            model.best.theta,
            model.sheet.shapes,
            model.waves.frequencies,
            model.rules.least_spike,
            model.rules.least_step,
            model.rules.bias + math.log(min((spikes + 0.3) / (len(rows) + 100) + 3e-4, 0.03) * 0.266),
            model.memory,
            model.drift_follows,
            bool(steps < 2 * spikes + 5),
            model.scatter,
            model.rhythm,
        )

    @classmethod
    def provisional(cls, scale: Scale) -> Self:
        """A drifting level, for readings too few to learn from. `scale.unit` is their usual move."""
        theta, shapes = np.zeros(f.PARAMETERS), np.zeros((4, padded(f.HEAD)))
        theta[f.NOISE_VAR], theta[f.LEVEL_VAR], theta[f.SLOPE_SCALE], theta[f.FADE_SCALE] = (
            0.4,
            0.2,
            1e12,
            1.0,
        )
        shapes[f.FIXED_PRIOR, f.LEVEL] = 100.0
        return cls(
            scale=scale,
            numbers=Numbers("measurement", 0.0, False, False),
            theta=theta,
            shapes=shapes,
            frequencies=np.empty(0),
            least_spike=0.0,
            least_step=0.0,
            spike_odds=-7.0,
            memory=25.0,
            drift_follows=True,
            patient=True,
            scatter=0.0,
        )

    def recursion(self, widths: Widths) -> Recursion:
        n = f.HEAD + 2 * len(self.frequencies) + widths["x"]
        scale, stride, (period, factors) = self.scale, padded(n), self.rhythm
        if self.shapes.shape != (4, stride) or len(self.theta) != f.PARAMETERS:
            raise ValueError("the tracker's shapes do not match its waves and regressors")
        head = [
            n,
            len(self.frequencies),
            scale.power,
            scale.centre,
            scale.unit,
            self.memory,
            self.drift_follows,
        ]
        rules = [self.patient, self.least_spike, self.least_step, self.spike_odds, self.scatter]
        return Recursion(
            step,
            np.concatenate(
                [
                    head,
                    rules,
                    [self.numbers.kind == "binary"],
                    self.theta,
                    self.shapes.ravel(),
                    self.frequencies,
                    [period, len(factors)],
                    factors,
                ]
            ),
            {**dict.fromkeys(_STATUS, 0.0), "mean": np.zeros(stride), "cov": np.zeros((n, stride))},
            dict.fromkeys(FIELDS, ()),
            scratch=f.belief_size(n) - (n + 1) * stride + stride + 8,
            unpadded={"mean": (n,), "cov": (n, n)},
        )
