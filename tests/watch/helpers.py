"""Streams to test on, and `watch` run on text."""

import io
from itertools import pairwise

import numpy as np

import priorly as pr

START = np.datetime64("2024-03-01T00:00:00")


def stamps(count, seconds=300):
    return np.datetime_as_string(START + seconds * np.arange(count)).tolist()


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count)


def sensor_lines(count, seed=0):
    y = 20 + 3 * np.sin(2 * np.pi * np.arange(count) / 24) + noise(count, seed)
    return ["time,temp\n", *(f"{t},{v:.3f}\n" for t, v in zip(stamps(count, 3600), y, strict=True))]


class Pieces:
    """A file whose reads end at the given offsets."""

    read = None

    def __init__(self, data, cuts):
        ends = sorted({0, *(cut % (len(data) + 1) for cut in cuts), len(data)})
        self._pieces = (data[start:stop] for start, stop in pairwise(ends))

    def read1(self, size):
        return next(self._pieces, b"")


def watched(text, **options):
    data = text if isinstance(text, bytes) else "".join(text).encode()
    return list(pr.watch(io.BytesIO(data), **options))


def column(rows, name):
    return [getattr(row, name) for row in rows]


def same(rows, others):
    """Equal to the last bit, where NaN equals NaN."""
    return list(map(repr, rows)) == list(map(repr, others))
