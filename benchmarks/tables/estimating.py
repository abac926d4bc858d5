"""`estimate` on 1e7 rows in 100,000 groups, against DuckDB's bare group-by on the same input.

The command is timed against a script that starts Python and DuckDB. Tiny inputs show a call's fixed cost.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import priorly as pr
from benchmarks.timing import duration, race


def simulated(rows, groups):
    rng = np.random.default_rng(0)
    group = rng.integers(groups, size=rows)
    mean = rng.gamma(20, 0.25, groups)[group]
    return pd.DataFrame(
        {
            "g": group,
            "yes_no": (rng.random(rows) < mean / 20).astype(np.int8),
            "count": rng.poisson(mean),
            "bursty": rng.geometric(1 / (1 + mean)) - 1,
            "measurement": rng.normal(mean, 2),
        }
    )


def show(label, times):
    ratio = times["priorly"] / times["duckdb"]
    print(
        f"estimate, {label:<28} {duration(times['priorly']):>9} {duration(times['duckdb']):>9} "
        f"{ratio:5.1f}x DuckDB's time",
        flush=True,
    )


def group_by(column, table="data"):
    return f"SELECT g, count({column}) AS n, sum({column}) AS total FROM {table} GROUP BY g"


def compare(label, source, column):
    connection = duckdb.connect()
    if isinstance(source, Path):
        connection.execute(f"CREATE VIEW data AS FROM '{source}'")
    else:
        connection.register("data", pd.DataFrame(source) if isinstance(source, dict) else source)
    contenders = {
        "priorly": lambda: pr.estimate(source, column, by="g"),
        "duckdb": lambda: connection.execute(group_by(column)).fetchnumpy(),
    }
    show(f"{label}, {column}", race(contenders, seconds=0))
    ours, theirs = (run() for run in contenders.values())
    order = np.argsort(theirs["g"])
    means = (theirs["total"] / theirs["n"])[order]
    np.testing.assert_array_equal(ours["n"], theirs["n"][order])
    assert np.all((ours["lower"] <= means + 0.01) & (means <= ours["upper"]))


def compare_commands(path, column):
    script = f"import duckdb; duckdb.sql({group_by(column, repr(str(path)))!r}).fetchnumpy()"
    commands = {
        "priorly": ["-m", "priorly", "estimate", path, "--value", column, "--by", "g"],
        "duckdb": ["-c", script],
    }
    run = partial(subprocess.run, check=True, capture_output=True)
    times = race(
        {name: partial(run, [sys.executable, *words]) for name, words in commands.items()}, seconds=0
    )
    show("command, with start-up", times)


def main():
    frame = simulated(10**7, 100_000)
    with tempfile.TemporaryDirectory() as folder:
        parquet, text = Path(folder, "data.parquet"), Path(folder, "data.csv")
        duckdb.from_df(frame).write_parquet(str(parquet))
        duckdb.from_df(frame[["g", "yes_no"]]).write_csv(str(text))
        for column in frame.columns[1:]:
            compare("Parquet", parquet, column)
        compare("CSV", text, "yes_no")
        compare_commands(parquet, "yes_no")
    compare("pandas", frame, "yes_no")
    compare("arrays", {name: frame[name].to_numpy() for name in ("g", "yes_no")}, "yes_no")
    compare("lists of 100", simulated(100, 2)[["g", "yes_no"]].to_dict("list"), "yes_no")


if __name__ == "__main__":
    main()
