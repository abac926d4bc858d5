"""Other ways to split the rows among the labels of a solved network, and how to number them alike."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # loads its slow `optimize` only when that is used

from priorly._arrays import Floats
from priorly.inference.messages.coordinate_ascent import ascend, sweep
from priorly.inference.messages.indexing import FLOOR
from priorly.inference.messages.initialisation import first_potentials, from_priors
from priorly.inference.messages.response import Response

_RESTARTS, _STARTS_EACH, _EMPTIED = 4, 6, 6
_WORST = 12.0  # nats below the best bound


def clouds_about_splits(response: Response, rng: np.random.Generator) -> Any:
    """Offsets of draws about the solution, and about the end of each new start that fits nearly as well."""
    network, dims = response.network, len(response.root)
    network.restore(response.anchors)
    least = network.bound()[0] - _WORST
    solved = {node: _marginals(node) for node in network.labels}
    for node, present in [(node, node.potentials()) for node in solved]:
        tries = [first_potentials(node, present, rng, _STARTS_EACH) for _ in range(_RESTARTS)]
        node.solve(
            {
                (member,): np.concatenate([*(own[member,] for own in tries), _emptied(chances[0])])
                for member, chances in enumerate(solved[node])
            }
        )
    ascend(network, 0.3, 10)
    for node, targets in solved.items():
        _impose(node, [_renumbered(*both) for both in zip(_marginals(node), targets, strict=True)])
    bounds, splits = ascend(network, 0.3, 10)[0][-1], network.states()
    standard = rng.standard_normal((20 * dims, dims))
    clouds = [standard @ response.root]
    for world in np.flatnonzero(bounds > least):
        network.restore(splits)
        network.keep([world])
        network.move(network.states(), standard, certain=True)
        clouds.append(network.offsets(response.anchors, network.states()))
    return np.array(clouds)


def one_numbering(response: Response) -> Callable[[], Any]:
    """A test of which worlds number their labels as the solution does.

    If the model cannot tell the labels apart, each other world is a renumbered copy of one that passes.
    """
    network = response.network
    network.restore(response.anchors)
    solved = [(node, _marginals(node)) for node in network.labels]
    alike = [
        (node, member, target)
        for node, targets in solved
        for member, target in enumerate(targets)
        if _is_exchangeable(response, node, member)
    ]

    def test() -> Any:
        passed: Any = True
        for node, member, target in alike:
            overlaps = target @ node.marginal((member,)).mT
            best = np.take_along_axis(overlaps, _best_orders(overlaps)[..., None], axis=2).sum(axis=(1, 2))
            passed = passed & (np.trace(overlaps, axis1=1, axis2=2) > best - 1e-9)
        return passed

    return test


def _is_exchangeable(response: Response, node: Any, member: int) -> bool:
    """Is the bound the same after a turn of the labels, and after a swap? These two make every order."""
    network = response.network
    network.restore(response.anchors)
    solved = {own: _marginals(own) for own in network.labels}
    order = np.arange(node.variables[member].categories)
    orders = np.array([order, np.roll(order, 1), np.append(order[1::-1], order[2:])])
    solved[node][member] = solved[node][member][0, orders]
    from_priors(network)
    for own, chances in solved.items():
        _impose(own, [np.broadcast_to(table, (3, *table.shape[1:])) for table in chances])
    return bool(np.ptp(sweep(network)) < 1e-6)


def _emptied(chances: Floats) -> Any:
    """Starts that each take all rows from one label, the least used first: a spare label can be anywhere."""
    emptied = np.resize(np.argsort(chances.sum(axis=1)), _EMPTIED)
    return np.where(
        emptied[:, None, None] == np.arange(len(chances))[:, None], -100.0, np.log(chances + 1e-30)
    )


def _marginals(node: Any) -> list[Floats]:
    """For each variable, as (world, label, copy)."""
    return [node.marginal((member,)) for member in range(len(node.variables))]


def _impose(node: Any, marginals: list[Any]) -> None:
    node.solve({(member,): np.fmax(np.log(chances), FLOOR) for member, chances in enumerate(marginals)})


def _renumbered(chances: Floats, target: Floats) -> Any:
    return np.take_along_axis(chances, _best_orders(target @ chances.mT)[..., None], axis=1)


def _best_orders(overlaps: Any) -> Any:
    return np.array(
        [scipy.optimize.linear_sum_assignment(own, maximize=True)[1] for own in np.nan_to_num(overlaps)]
    )
