"""A real scheduler and two worker processes on 127.0.0.1 must give what one machine gives."""

import os
import signal
import time

import dask.dataframe
import distributed
import numpy as np
import pandas as pd
import pytest

import priorly as pr
from priorly.jobs import partitions
from priorly.jobs.running import Piece, run_series
from priorly.jobs.sources import open_series
from priorly.tables.batches import timeline


@pytest.fixture(scope="module")
def client():
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    days = np.tile(pd.date_range("2024-01-01", periods=30), 24)
    x = np.round(rng.normal(20, 1, len(days)) + np.arange(len(days)) % 30 / 10, 2)
    x[[400, 500, 600]] = -999, -999, np.nan
    sites = np.repeat([f"{site:03}" for site in range(24)], 30)
    return pd.DataFrame({"site": sites, "day": days, "x": x, "n": rng.geometric(0.2, len(days))}).sort_values(
        "day", ignore_index=True
    )


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    """Every series spans all three files, and one file has its columns in another order."""
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate((frame[:100], frame[100:450], frame[450:][frame.columns[::-1]])):
        part.to_parquet(folder / f"{number}.parquet", index=False)
    return folder


def totals(source, before=lambda: None, out=None, **arguments):
    def work(series):  # local, so that it travels to the workers by value
        before()
        sums = np.concatenate([np.nancumsum(one.values) for one in series])
        return Piece(timeline(series, 0, {"total": sums}), [os.getpid()])

    with open_series(source, value="x", **arguments) as view:
        return run_series(view, work, out=out)


@pytest.mark.parametrize("source", ["parquet", "dask frame", "csv"])
def test_series_equal_those_of_one_machine(client, frame, folder, tmp_path, monkeypatch, source):
    monkeypatch.setattr(partitions, "PARTITION_ROWS", 200)
    frame.to_csv(tmp_path / "in.csv", index=False)
    given = {
        "parquet": folder,
        "dask frame": dask.dataframe.from_pandas(frame, 5),
        "csv": tmp_path / "in.csv",
    }[source]
    cluster = None if source == "dask frame" else client.scheduler.address
    spread = totals(given, cluster=cluster, out=tmp_path / "out.csv")
    assert spread.rows == totals(folder).rows
    assert os.getpid() not in spread.kept
    assert len(pd.read_csv(tmp_path / "out.csv")) == len(frame)


@pytest.mark.parametrize(
    "arguments",
    [
        {"value": "x"},
        {"value": "n"},
        {"value": "n", "exposure": "x"},
        {"value": "n", "regressors": "x"},
        {"value": "n", "likelihood": "hurdle"},
        {"value": "n", "likelihood": "categorical"},
    ],
)
def test_posteriors_merge_across_partitions(client, frame, folder, arguments):
    expected = pr.estimate(folder, by="site", **arguments).to_pandas()
    for source in (folder, dask.dataframe.from_pandas(frame, 3)):
        found = pr.estimate(source, by="site", cluster=client, **arguments).to_pandas()
        pd.testing.assert_frame_equal(found, expected, rtol=1e-7)


def test_track_gives_what_one_machine_gives(client, folder, tmp_path):
    arguments = {"value": "x", "by": "site", "forecast": 3, "model": "level"}
    expected = pr.track(folder, **arguments).to_pandas()
    spread = pr.track(folder, **arguments, cluster=client, out=f"{tmp_path}/out/")
    pd.testing.assert_frame_equal(spread.to_pandas(), expected, check_exact=True)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "out").upper, expected.upper)


def test_a_bad_cell_is_found_in_its_file(client, folder):
    with pytest.raises(pr.InputError, match=r"0.parquet, row 1, column 'x'"):
        pr.estimate(folder, "x", likelihood="poisson", cluster=client)


def test_a_killed_worker_changes_nothing(client, folder, tmp_path):
    def die_once():
        time.sleep(0.05)
        if list(tmp_path.glob(".*/part-*")):  # some results are written already
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    spread = totals(folder, die_once, f"{tmp_path}/out/", cluster=client)
    assert (tmp_path / "killed").exists()
    expected = totals(folder).rows
    assert spread.rows == expected
    assert pd.read_parquet(tmp_path / "out").total.tolist() == expected["total"].tolist()


def test_a_dask_frame_gives_what_computing_it_gives(client, frame):
    """After `clip`, Dask's record of the column's type is wrong."""
    lazy = dask.dataframe.from_pandas(frame.assign(x=frame.n - 1), 4)
    lazy["x"] = lazy.x.clip(lower=0.4)
    assert totals(lazy, by="site").rows == totals(lazy.compute(), by="site").rows


def test_a_dask_series_keeps_its_times(client, frame):
    series = frame[frame.site == "003"].set_index("day").x
    rows = totals(dask.dataframe.from_pandas(series, 3)).rows
    assert rows == totals(series).rows
    assert rows["time"].dtype.kind == "M"


@pytest.mark.parametrize("seed", range(2))
def test_files_that_differ_in_names_and_types_agree_with_one_machine(client, frame, tmp_path, seed):
    shuffled = frame.sample(frac=1, random_state=seed)
    shuffled[:300].to_parquet(tmp_path / "a.parquet")
    shuffled[300:].dropna().astype({"x": int}).rename(columns=str.upper).to_parquet(tmp_path / "b.parquet")
    rows = totals(tmp_path, cluster=client).rows
    assert rows == totals(tmp_path).rows
    assert rows.height >= len(frame) - 1


def test_totals_and_backtests_are_those_of_one_machine(client, frame, tmp_path):
    frame[frame.site < "006"].assign(half=frame.site < "003").to_parquet(path := tmp_path / "sites.parquet")
    options = {"by": "site", "value": "x", "forecast": 9, "holdout": 3, "total": "half", "per": "week"}
    here, there = pr.track(path, **options), pr.track(path, cluster=client, keep_rows=False, **options)
    assert there.totals("half", "week") == here.totals("half", "week")
    assert there.backtest.by_horizon == here.backtest.by_horizon
