"""The look that all pictures share, and writing them to files."""

import io
import unicodedata
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase, RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from priorly.errors import InputError
from priorly.plots.fonts import families_with
from priorly.storage import FilePath, replacing

# Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY)
INK = "#444444"


class Picture(Figure):
    """A Matplotlib figure that notebooks show without pyplot, and that finds fonts for any script."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            if not (words := text.get_text()).isascii():
                found = (family for character in words for family in families_with(character) or ())
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *found])))
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def panels(
    rows: int = 1, columns: int = 1, *, width: float = 10.0, height: float = 3.2, sharex: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes in reading order. `height` is in inches per row."""
    figure = Picture(figsize=(width, height * rows), dpi=150, layout="constrained")
    axes = list(figure.subplots(rows, columns, sharex=sharex, squeeze=False).flat)
    for panel in axes:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#e8e8e8", linewidth=0.6)
        panel.set_axisbelow(True)
        panel.ticklabel_format(scilimits=(-7, 13), useOffset=False)  # a factor would print over the title
    return figure, axes


def literal(text: object) -> str:
    """Users' text, which is no mathematics. What no installed font can draw is spelled by its code point."""
    return "".join(
        character if _can_draw(character) else ascii(character)[1:-1] for character in str(text)
    ).replace("$", r"\$")


def _can_draw(character: str) -> bool:
    is_control = unicodedata.category(character).startswith("C")
    return character == "\n" or (not is_control and families_with(character) is not None)


def picture_format(path: FilePath) -> str:
    """The format that the ending of `path` names."""
    ending = Path(path).suffix.lower().lstrip(".")
    if ending not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"cannot write {path}: a picture's name should end in .png, .svg or .pdf")
    return ending


def save_figure(figure: Figure, path: FilePath) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=picture_format(path))
