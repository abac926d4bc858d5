"""Bytes, in pieces of any size, as lines of text."""

import codecs
import io

MAX_LINE_LENGTH = 1_000_000  # characters
TOO_LONG = "\0\0"  # stands for a line past the limit


class Lines:
    """Any line end is understood. A byte that is not valid text shows as `\\xfc`, so keys stay distinct."""

    def __init__(self, encoding: str | None) -> None:
        decoder = codecs.getincrementaldecoder(encoding or "utf-8")("backslashreplace")
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._unfinished: list[str] = []
        self._length = 0

    def split(self, piece: bytes) -> list[str]:
        """The lines that `piece` completes. An empty piece ends the input."""
        text = self._decoder.decode(piece, final=not piece).replace("\ufeff", "")
        *lines, rest = text.split("\n")
        if not piece and (rest or (self._length and not lines)):
            lines, rest = [*lines, rest], ""
        if lines and self._length:
            too_long = self._length + len(lines[0]) > MAX_LINE_LENGTH
            lines[0] = TOO_LONG if too_long else "".join([*self._unfinished, lines[0]])
            self._unfinished, self._length = [], 0
        self._length += len(rest)
        if rest and self._length <= MAX_LINE_LENGTH:
            self._unfinished.append(rest)
        if len(text) > MAX_LINE_LENGTH:
            return [TOO_LONG if len(line) > MAX_LINE_LENGTH else line for line in lines]
        return lines
