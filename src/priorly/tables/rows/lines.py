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
        if not piece and (text or self._length) and not text.endswith("\n"):
            text += "\n"
        first, *lines = text.split("\n")
        found = self._extend(first)
        if lines:
            if self._length <= MAX_LINE_LENGTH:
                found.append("".join(self._unfinished))
            self._unfinished, self._length, rest = [], 0, lines.pop()
            if len(text) > MAX_LINE_LENGTH:
                lines = [TOO_LONG if len(line) > MAX_LINE_LENGTH else line for line in lines]
            found += lines + self._extend(rest)
        return found

    def _extend(self, part: str) -> list[str]:
        """Add to the unfinished line. One past the limit is given up at once, since it may never end."""
        before, self._length = self._length, self._length + len(part)
        if self._length <= MAX_LINE_LENGTH:
            self._unfinished.append(part)
        return [TOO_LONG] * (before <= MAX_LINE_LENGTH < self._length)
