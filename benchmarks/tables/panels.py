"""Simulated tables of many series, written by DuckDB so that they need not fit in memory."""

import duckdb


def write_panel(path, series, length, by_time=False):
    """Daily series with a slope, a slow wave, noise, and in two of three a weekly season."""
    key, step = (f"i % {series}", f"i // {series}") if by_time else (f"i // {length}", f"i % {length}")
    connection = duckdb.connect(config={"memory_limit": "1GB"})
    connection.execute("SET enable_progress_bar = false")
    connection.execute(
        f"""COPY (SELECT 'unit-' || k AS unit, DATE '2024-01-01' + t::INTEGER AS day,
            round(50 + k % 37 + (k % 7 - 3) * t / 100 + 3 * sin(t / 25 + k) + k % 3 * sin(2 * pi() * t / 7)
                + (hash(i) % 1000 + hash(i, 1) % 1000 + hash(i, 2) % 1000) / 500, 3) AS load
            FROM (SELECT i, {key} AS k, {step} AS t FROM range({series * length}) AS rows(i))
        ) TO ? (FORMAT parquet)""",
        [str(path)],
    )
