"""The learners against pyhgf and changepoint. Give section names as arguments to run only those."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import changepoint
import numpy as np

import priorly as pr
from benchmarks.learners import pyhgf_script
from benchmarks.timing import duration, race, report
from priorly.tables.frames import Table


def reversals(trials, rng):
    """Outcomes whose probability flips between 0.8 and 0.2 every 40 trials."""
    return (rng.random(trials) < np.where(np.arange(trials) // 40 % 2, 0.2, 0.8)).astype(float)


def hgf():
    for variant in ("classic", "uhgf"):
        for trials in (20_000, 320):
            race_hgf(variant, reversals(trials, np.random.default_rng(0)))
    rng, model = np.random.default_rng(0), pr.HGF([-3, -6], binary=True, clip=1e-6)
    runs = [reversals(320, rng).tolist() for _ in range(500)]

    def rust(runs):
        networks = (pyhgf_script.network(pyhgf_script.Rust, "uhgf", (-3.0, -6.0)) for _ in runs)
        return [one.input_data(y).node_trajectories[2]["mean"] for one, y in zip(networks, runs, strict=True)]

    array = np.array(runs)
    np.testing.assert_allclose(model.filter_many(array).mean[..., 1], rust(runs), atol=1e-8)
    for work, ours, count in (
        ("320 trials in a list", lambda: model.filter(runs[0]).mean, 1),
        ("filter_many, 500 x 320", lambda: model.filter_many(array).mean, 500),
    ):
        contenders = {"priorly": ours, "pyhgf, Rust": lambda count=count: rust(runs[:count])}
        report(f"HGF (uhgf), {work}", race(contenders, 0.5))


def race_hgf(variant, y):
    model, omega = pr.HGF([-3, -6], binary=True, variant=variant, clip=1e-6), (-3.0, -6.0)
    jax_network, listed = pyhgf_script.network(pyhgf_script.Jax, variant, omega), y.tolist()

    def rust():
        return pyhgf_script.network(pyhgf_script.Rust, variant, omega).input_data(listed).node_trajectories

    def jax():
        return jax_network.input_data(y).node_trajectories[2]["mean"].block_until_ready()

    np.testing.assert_allclose(model.filter(y).mean[:, 1], rust()[2]["mean"], atol=1e-8)
    ours = {"priorly": lambda: model.filter(y).mean}
    for name, peer in (("pyhgf, Rust", rust), ("pyhgf, JAX", jax)):
        report(f"HGF ({variant}), {len(y):,} trials", race(ours | {name: peer}, 0.5))


def streaming():
    noise = pr.Gamma(2, rate=2)
    models = {
        "RunningAverage": pr.RunningAverage(),
        "RescorlaWagner": pr.RescorlaWagner(0.1),
        "Sutton": pr.Sutton("k1", 0.01),
        "Nassar": pr.Nassar(hazard=0.05, noise_var=1, bounds=(-5, 5)),
        "HGF": pr.HGF([-3, -4], noise_var=1),
        "Wilson": pr.Wilson(hazard=0.05, noise_var=1),
        "VolatileKalman": pr.VolatileKalman(0.1, 0.1, 1),
        "Conjugate, Beta-Bernoulli": pr.Conjugate(pr.Bernoulli(pr.Beta(1, 1))),
        "Conjugate, Normal-Gamma, forgetting": pr.Conjugate(
            pr.Normal(pr.Normal(0, precision=noise), precision=noise), 0.01
        ),
    }
    values = reversals(20_000, np.random.default_rng(0)).tolist()
    for name, model in models.items():

        def stream(model=model):
            update = model.online().update
            for value in values:
                update(value)

        each = race({name: stream}, 0.1)[name] / len(values)
        print(f"{'live.update, ' + name:<52} {duration(each):>9}")


def changes():
    rng, noise = np.random.default_rng(0), pr.Gamma(0.5, rate=0.5)
    model = pr.ChangePoints(pr.Normal(pr.Normal(0, precision=noise), precision=noise), hazard=1 / 250)
    y = np.repeat(rng.normal(0, 3, 40_000), 250) + rng.standard_normal(10_000_000)
    peer = changepoint.Bocpd(changepoint.NormalGamma(), 250)
    lengths = [np.argmax(peer.step(value)) for value in y[:2000].tolist()]
    # The peer does not count the first row of the first segment.
    assert np.mean(np.abs(model.filter(y[:2000]).run_length - lengths) <= 1) > 0.99
    peer, start = changepoint.Bocpd(changepoint.NormalGamma(), 250), time.perf_counter()
    for value in y[:20_000].tolist():
        peer.step(value)
    theirs = {"changepoint": time.perf_counter() - start}
    # The peer reports run lengths only. Priorly's means take a second pass.
    ours = race(
        {
            field: lambda field=field: getattr(model.filter(y[:20_000]), field)
            for field in ("run_length", "mean")
        }
    )
    report("ChangePoints, 20,000 steps", {"priorly": ours["run_length"]} | theirs)
    report("ChangePoints, 20,000 steps, with the means too", {"priorly": ours["mean"]} | theirs)
    for steps in (10**5, 10**7):
        start = time.process_time()
        model.filter(y[:steps])
        each, work = (time.process_time() - start) / steps, f"ChangePoints, CPU time per step of {steps:,}"
        print(f"{work:<52} {duration(each):>9}")


def study():
    inputs = reversals(320, np.random.default_rng(0))
    people = pr.Observer(
        pr.HGF([pr.Normal(-3, sd=1), -6], binary=True), pr.UnitSquareSigmoid(pr.LogNormal(0.7, log_sd=0.5))
    )
    trials = dict(people.simulate(inputs, 50, seed=0).trials)
    models, names = list(pyhgf_script.MODELS), {"by": "participant", "input": "input", "response": "response"}
    for restarts in (3, 0):

        def ours(restarts=restarts):
            return pr.study(trials, **names, models=models, restarts=restarts)

        times, start = race({"priorly": ours}, 2), time.perf_counter()
        theirs = np.array(
            [
                [pyhgf_script.fit(name, inputs, choices, restarts) for name in models]
                for choices in trials["response"].reshape(50, -1)
            ]
        )
        times["pyhgf + SciPy"] = time.perf_counter() - start
        report(f"study, 50 x 320 x 4 models, {restarts} restarts", times)
        lead = ours().table["log_joint"] - theirs[..., 0].ravel()
        apart = np.median(np.abs(ours().log_evidence - theirs[..., 1]))
        print(
            f"  of 200 peaks, Priorly's is higher by over 0.01 in {(lead > 0.01).sum()} and lower in "
            f"{(lead < -0.01).sum()}; the evidences' median difference is {apart:.2g}"
        )
    with tempfile.TemporaryDirectory() as folder:
        Table(trials).write(path := Path(folder, "trials.csv"))
        command = [sys.executable, "-m", "priorly", "study", path, "--models", ",".join(models)]
        command += [f"--{option}={column}" for option, column in names.items()]
        times = race({"priorly": lambda: subprocess.run(command, check=True, capture_output=True)}, 0)
    print(f"{'priorly study on that file, with start-up':<52} {duration(times['priorly']):>9}")


if __name__ == "__main__":
    for section in (hgf, streaming, changes, study):
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            section()
