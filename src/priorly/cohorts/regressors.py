"""What a fitted learner believed on each trial, for regressions against reaction times, pupils or scans."""

import numpy as np

from priorly._arrays import Floats
from priorly.cohorts.likelihood import score
from priorly.cohorts.plan import Plan
from priorly.cohorts.trajectories import DENSITY, run_learners
from priorly.cohorts.trials import Trials


def regressors(plan: Plan, trials: Trials, points: Floats) -> dict[str, Floats]:
    """Columns with a row for each trial, in the order of `trials`.

    They are the learner's trace (where each arm has a learner, the chosen one's), each arm's `values`
    before the outcome, and the `response_surprise`: minus the log probability of the response.
    """
    values, learner_inputs = plan.values(points), plan.learner_inputs(trials)
    learners, coefficients = plan.learners(values[:, None]), plan.coefficients(values)
    places = plan.recursion.name_fields(np.arange(plan.recursion.out_size, dtype=float))
    slots = {
        "_".join([name, *map(str, index)]): int(place[index])
        for name, place in places.items()
        if not name.startswith("_") and name != "cov"
        for index in np.ndindex(place.shape)
    } | {"surprise": DENSITY}
    rows, missed = np.arange(len(trials.responses)), np.isnan(trials.responses)
    chosen = np.nan_to_num(trials.responses).astype(int) if trials.options else 0
    outputs = run_learners(learners, learner_inputs, trials.spans, np.array(list(slots.values())))[0]
    outputs = outputs.reshape(len(rows), len(slots), learner_inputs.copies)
    if learner_inputs.copies > 1:
        outputs = np.where(missed[:, None], np.nan, outputs[rows, :, chosen])
    columns = dict(zip(slots, outputs.reshape(len(rows), -1).T, strict=True))
    columns["surprise"] = 0.0 - columns["surprise"]
    columns["error"] = learner_inputs.rows[:, 0] - columns["predicted_mean"]
    beliefs = run_learners(learners, learner_inputs, trials.spans, plan.slots)[0]
    if plan.observer.bandit:
        columns |= {f"values_{arm}": beliefs[:, 0, arm] for arm in range(trials.options)}
    each = np.column_stack([rows, rows + 1])
    scores = score(
        plan.response.design(trials), beliefs, each, coefficients[trials.owners], trials.options, False
    )
    return {**columns, "response_surprise": np.where(missed, np.nan, -scores.log_likelihood)}
