"""A coin's posterior, drawn in the terminal as the coin is flipped."""

import time

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from priorly._arrays import Floats
from priorly.distributions import Bernoulli, Beta, Distribution
from priorly.inference import infer

_HEIGHT, _FRAMES, _PAUSE = 10, 120, 0.1


def flip_coin(count: int, bias: float | None, seed: int | None) -> None:
    """Off a terminal, only the last frame is shown."""
    rng, console = np.random.default_rng(seed), Console(highlight=False)
    bias = rng.uniform(0.1, 0.9) if bias is None else bias
    flips = Bernoulli(bias).sample(count, rng)
    chance = Beta(1, 1)
    flip = Bernoulli(chance)
    # One flip a frame at first, and then ever more.
    ends = np.unique(np.geomspace(1, count, _FRAMES).round().astype(int)) if console.is_terminal else [count]
    posterior, seen = infer({flip: flips[:0]}), 0
    with Live(console=console, auto_refresh=False) as screen:
        for end in ends:
            posterior, seen = posterior.update({flip: flips[seen:end]}), end
            screen.update(_frame(posterior[chance], flips[:end], console), refresh=True)
            time.sleep(_PAUSE * console.is_terminal)
    console.print(f"The coin's true chance of heads was {bias:.3f}.")


def _frame(belief: Distribution, flips: Floats, console: Console) -> Text:
    width = max(min(console.width - 1, 79), 20)
    blocks = " .:#" if console.options.ascii_only else " ▁▂▃▄▅▆▇█"
    masses = np.diff(belief.cdf(np.linspace(0, 1, width + 1)))
    filled = np.clip(masses / masses.max() * _HEIGHT - np.arange(_HEIGHT)[::-1, None], 0, 1)
    curve = "\n".join(
        "".join(blocks[index] for index in row) for row in np.rint(filled * (len(blocks) - 1)).astype(int)
    )
    lower, upper = belief.interval(0.95)
    return Text.assemble(
        (curve, "cyan"),
        f"\n0{'0.5':^{width - 2}}1\n\n",
        "".join("TH"[int(flip)] for flip in flips[-width:]),
        f"\n{len(flips):,} flips, {int(flips.sum()):,} heads. ",
        (f"Chance of heads: {belief.mean:.3f} (95% interval {lower:.3f} to {upper:.3f})\n", "bold"),
    )
