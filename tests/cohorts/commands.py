import csv
import sys

import pytest

from priorly.cli.app import main

NAMES = {"by": "participant", "input": "input", "response": "response"}


def run(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["priorly", "study", *map(str, arguments)])
    with pytest.raises(SystemExit) as ended:
        main()
    return ended.value.code


def write(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path
