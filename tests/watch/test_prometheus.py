"""Polling and serving, against a stand-in for the API; `make test-prometheus` adds a real server."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode
from urllib.request import urlopen

import pytest
from prometheus_client.parser import text_string_to_metric_families
from watch.helpers import noise

import priorly as pr
from priorly.jobs.watch import polling

WATCH = [sys.executable, "-m", "priorly", "watch"]
NOW = 1_700_000_000
REAL = os.environ.get("PRIORLY_PROMETHEUS")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def eventually(look):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := look():
                return found
        time.sleep(0.1)
    raise AssertionError("it never happened")


def get(port, path):
    with urlopen(f"http://127.0.0.1:{port}/{path}", timeout=10) as response:
        return response.read().decode()


@contextmanager
def stand_in(refuse):
    """`refuse` may turn a range query's parameters into a status and a type of error."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            status, body = 200, {"status": "success", "data": {"result": [NOW, str(NOW)]}}
            if self.path.endswith("range") and (refusal := refuse(asked, self.headers)):
                status, body = refusal[0], {"status": "error", "errorType": refusal[1], "error": "it says no"}
            elif self.path.endswith("range"):
                times = range(int(asked["start"]), int(asked["end"]) + 1, int(asked["step"]))
                values = [[moment, "NaN" if moment % 600 == 0 else "1.5"] for moment in times]
                body["data"]["result"] = [{"metric": {"__name__": "up", "job": 'a"b'}, "values": values}]
                body["warnings"] = ["partial"]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_history_comes_whole_through_limits_and_outages(monkeypatch):
    monkeypatch.setattr(polling.time, "sleep", lambda _: None)
    outages, reports, points = iter([0, 0, 1, 1]), [], []

    def refuse(asked, headers):
        assert headers["Authorization"] == "Basic bWU6c0BmZQ=="
        if int(asked["end"]) - int(asked["start"]) > 300 * 60:
            return 422, "execution"
        return (503, "unavailable") if next(outages, 0) else None

    with stand_in(refuse) as address:
        pieces = polling.Poller(f"http://me:s%40fe@{address}/", "up", 60, reports.append).pieces(
            -float("inf")
        )
        while len(points) < 4096:
            points += map(json.loads, next(pieces).splitlines())
    assert len({point["time"] for point in points}) == len(points) == 4096
    assert points[-1] == {"time": "2023-11-14T22:13:00Z", "series": 'up{job="a\\"b"}', "value": 1.5}
    assert points[-4]["value"] is None
    assert [report.removeprefix(f"http://{address}: ") for report in reports] == [
        "partial",
        "it says no. Trying again until it answers",
    ]


@pytest.mark.parametrize("refusal", [(400, "bad_data"), (422, "execution"), (401, None)])
def test_a_query_that_never_worked_is_refused(refusal):
    with stand_in(lambda *_: refusal) as address, pytest.raises(pr.InputError, match="it says no"):
        next(polling.Poller(f"http://{address}", "up(", 60, print).pieces(0))


def test_only_http_is_asked():
    with pytest.raises(pr.InputError, match="must be an address"):
        polling.Poller("localhost:9090", "up", 60, print)


def outage():
    y = 50 + noise(220)
    y[200:] -= 30
    return "load\n" + "".join(f"{value:.3f}\n" for value in y)


def test_metrics_show_the_band_and_the_incident():
    port = free_port()
    with running(*WATCH, "--serve", str(port)) as process:
        process.stdin.write(outage())
        process.stdin.flush()
        text = eventually(lambda: "shift" in (page := get(port, "metrics")) and page)
        second = subprocess.run([*WATCH, "--serve", str(port)], input="", capture_output=True, text=True)
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    found = {one.name: one.value for one in samples if one.labels.get("series") == "load"}
    assert found["priorly_predicted_lower"] < 20 < found["priorly_predicted_upper"]
    assert (found["priorly_incident"], found["priorly_alarms_total"]) == (1, 1)
    assert (second.returncode, f"cannot serve on 127.0.0.1:{port}" in second.stderr) == (2, True)


@pytest.mark.skipif(not REAL, reason="needs a Prometheus server: make test-prometheus")
def test_a_real_server_scrapes_alerts_is_polled_and_restarts(tmp_path):
    port, served, out = free_port(), free_port(), tmp_path / "out.jsonl"
    manual = (Path(__file__).parents[2] / "docs/watch.md").read_text()
    (tmp_path / "rules.yml").write_text(manual.split("```yaml\n")[1].split("```")[0])
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": [{"job_name": "watch", "static_configs": [{"targets": [f"127.0.0.1:{served}"]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))
    server = (
        *(REAL, f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"),
        *(f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"),
    )
    source = (*WATCH, "--prometheus", f"http://127.0.0.1:{port}", "--step", "1", "--query")
    poll = (*source, "priorly_observed", "--out", str(out), "--state", str(tmp_path / "s.json"))

    def polled_after(moment):
        return any(json.loads(line)["time"] > moment for line in out.read_text().split("\n")[:-1])

    def now():
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())

    with running(*WATCH, "--serve", str(served)) as watched:
        watched.stdin.write(outage())
        watched.stdin.flush()
        with running(*poll):  # before the server is up
            for _ in range(2):
                with running(*server):
                    alerts = "api/v1/query?" + urlencode({"query": 'ALERTS{alertstate="firing"}'})
                    eventually(lambda alerts=alerts: "shift" in get(port, alerts))
                    eventually(lambda moment=now(): polled_after(moment))  # noqa: B008
        with running(*server), running(*poll):
            eventually(lambda moment=now(): polled_after(moment))  # noqa: B008
            refused = subprocess.run([*source, "rate("], capture_output=True, text=True, timeout=120)
    assert (refused.returncode, "parse error" in refused.stderr) == (2, True)
    times = [json.loads(line)["time"] for line in out.read_text().splitlines()]
    assert times == sorted(set(times))
