"""Time and peak memory of whole commands on Parquet, at 1e7 rows and at ten times that.

The rows come in the order of their times, so every series is spread over the whole file.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.tables.panels import write_panel

SIZES = (50_000, 500_000)  # series of 200 rows
COMMANDS = {
    "estimate": ["--value", "load", "--by", "unit"],
    "track": ["--by", "unit", "--model", "level"],
}


def measure(command, source, out):
    """Seconds, and the peak of the resident megabytes of all the command's processes together."""
    start, peak = time.perf_counter(), 0
    arguments = [sys.executable, "-m", "priorly", command, source, *COMMANDS[command], "--out", out]
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True)))
            )
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"priorly {command} failed")
    return time.perf_counter() - start, peak / 1e6


def main(sizes=SIZES):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "panel.parquet")
        for series in (10, *sizes):  # the first run compiles
            write_panel(source, series, 200, by_time=True)
            for command in COMMANDS:
                before = sum(os.times()[2:4])
                seconds, megabytes = measure(command, source, f"{folder}/out/")
                if series in sizes:
                    print(
                        f"{command:<9} {200 * series:>12,} rows in {series:>7,} series {seconds:7.1f} s "
                        f"({sum(os.times()[2:4]) - before:.0f} s of CPU) {megabytes:6,.0f} MB",
                        flush=True,
                    )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or SIZES)
