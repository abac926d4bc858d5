"""`priorly demo`."""

from typing import Annotated

from typer import Option


def demo(
    flips: Annotated[int, Option(metavar="N", min=1, max=1_000_000, help="How often to flip.")] = 300,
    bias: Annotated[
        float | None, Option(metavar="SHARE", min=0, max=1, help="The chance of heads; random by default.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", min=0, help="Makes the flips repeatable.")] = None,
) -> None:
    """Flip a virtual coin, and watch the belief about its bias sharpen."""
    from priorly.cli.coin import flip_coin

    flip_coin(flips, bias, seed)
