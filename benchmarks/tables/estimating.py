"""`estimate` on 1e7 rows in 100,000 groups, against DuckDB's bare group-by on the same input."""

import tempfile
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


def compare(label, source, column):
    connection = duckdb.connect()
    if isinstance(source, Path):
        connection.execute(f"CREATE VIEW data AS FROM '{source}'")
    else:
        connection.register("data", source)
    query = f"SELECT g, count({column}), sum({column}) FROM data GROUP BY g"
    times = race(
        {
            "priorly": lambda: pr.estimate(source, column, by="g"),
            "duckdb": lambda: connection.execute(query).fetchnumpy(),
        },
        seconds=0,
    )
    ratio = times["priorly"] / times["duckdb"]
    verdict = "at most 3x" + ("" if ratio <= 3 else ", MISSED")
    print(
        f"estimate, {label}, {column:<14} {duration(times['priorly']):>9} {duration(times['duckdb']):>9} "
        f"{ratio:5.1f}x DuckDB's time  {verdict}",
        flush=True,
    )


def main():
    frame = simulated(10**7, 100_000)
    with tempfile.TemporaryDirectory() as folder:
        parquet, text = Path(folder, "data.parquet"), Path(folder, "data.csv")
        duckdb.from_df(frame).write_parquet(str(parquet))
        duckdb.from_df(frame[["g", "yes_no"]]).write_csv(str(text))
        for column in frame.columns[1:]:
            compare("Parquet", parquet, column)
        compare("CSV    ", text, "yes_no")
    compare("pandas ", frame, "yes_no")


if __name__ == "__main__":
    main()
