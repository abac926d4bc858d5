"""Fonts for characters that Matplotlib's own font lacks, such as those of Chinese and Japanese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager, rcParams

_PLACEHOLDERS = "Last Resort"  # Matplotlib's font of boxes, which claims every character


@cache
def families_with(character: str) -> tuple[str, ...] | None:
    """No families if the usual font will do, one that has the character, or None if none is installed."""
    usual = font_manager.findfont(font_manager.FontProperties(family=rcParams["font.family"]))
    if character.isascii() or _has(usual, character):
        return ()
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name))
    found = (
        font for font in fonts if not font.name.startswith(_PLACEHOLDERS) and _has(font.fname, character)
    )
    return next(((font.name,) for font in found), None)


def _has(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):  # a font that has gone, or that holds only bitmaps
        return bool(font_manager.get_font(path).get_char_index(ord(character)))
    return False
