"""A study as one would script it: pyhgf's Rust back end and SciPy, with Priorly's default priors."""

import numpy as np
from pyhgf.model import Network as Jax
from pyhgf.rshgf import Network as Rust
from scipy import optimize, signal, special

# isort: split
import jax  # after pyhgf, which sets flags for it

jax.config.update("jax_enable_x64", True)

__all__ = ["MODELS", "Jax", "Rust", "fit", "network"]

# The prior means and sds of the learner's coordinates. A uniform rate has a logistic logit.
MODELS = {"rw": ([0.0], [1.8]), "hgf-2": ([-3.0], [4.0]), "hgf-classic": ([-3.0, -6.0], [4.0, 4.0])}
MODELS["hgf"] = MODELS["hgf-classic"]


def network(kind, variant, omega, clip=1e-6):
    updates = "standard" if variant == "classic" else "unbounded"
    built = kind(volatility_updates=updates, mean_field_updates=True, precision_clipping_value=clip)
    built = built.add_nodes(kind="binary-state")
    built = built.add_nodes(value_children=0, mean=0.0, precision=10.0, tonic_volatility=omega[0])
    if len(omega) > 1:
        built = built.add_nodes(volatility_children=1, mean=1.0, precision=1.0, tonic_volatility=omega[1])
    return built


def beliefs(model, point, inputs, listed):
    if model == "rw":
        rate = special.expit(point[0])
        return np.clip(signal.lfilter([0, rate], [1, rate - 1], inputs, zi=[0.5])[0], 1e-12, 1 - 1e-12)
    built = network(Rust, model.partition("-")[2], point.tolist(), clip=1e-3)
    return built.input_data(listed).node_trajectories[0]["expected_mean"]


def fit(model, inputs, choices, restarts):
    """The log joint at the best peak, and the Laplace evidence."""
    centre, sd = np.append(MODELS[model][0], np.log(2)), np.append(MODELS[model][1], 1.5)
    listed, signs, constant = inputs.tolist(), 2 * choices - 1, -np.log(sd * np.sqrt(2 * np.pi))

    def loss(point):
        priors = constant - ((point - centre) / sd) ** 2 / 2
        if model == "rw":
            priors[0] = special.log_expit(point[0]) + special.log_expit(-point[0])
        odds = np.exp(point[-1]) * special.logit(beliefs(model, point[:-1], inputs, listed))
        value = -special.log_expit(signs * odds).sum() - priors.sum()
        return value if np.isfinite(value) else 1e10

    draws = np.random.default_rng(0).standard_normal((restarts, len(sd))) * sd
    jitter = np.stack([draws, -draws], axis=1).reshape(-1, len(sd))[:restarts]  # Priorly's starts
    with np.errstate(all="ignore"):
        found = [optimize.minimize(loss, start, method="L-BFGS-B") for start in [centre, *centre + jitter]]
        best, steps = min(found, key=lambda one: one.fun), 1e-3 * np.eye(len(sd))
        near = [loss(best.x + step) for step in steps]
        far = np.array([[loss(best.x + first + second) for second in steps] for first in steps])
        hessian = (far - np.add.outer(near, near) + best.fun) / 1e-6
    return -best.fun, -best.fun - np.linalg.slogdet(hessian / (2 * np.pi))[1] / 2
