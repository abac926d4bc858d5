"""`watch --prometheus`: a range query as a stream of JSON Lines, from its history on.

It follows the HTTP API at prometheus.io/docs/prometheus/latest/querying/api.
"""

import base64
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http import HTTPStatus
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlencode, urlsplit
from urllib.request import Request, urlopen

import orjson

from priorly.errors import InputError
from priorly.streams.history import HISTORY

#: The columns of the stream.
TIME, KEY, VALUE = "time", "series", "value"

_MOST_STEPS = 1024  # in one request; the server allows 11,000 for a series
_MOST_POINTS = 200_000  # in one answer, over all its series
_SETTLING_SECONDS = 15  # a scrape is stored under the time at which it began, and may take 10 s by default
_TIMEOUT_SECONDS = 130.0  # the server itself gives up after two minutes by default
_LONGEST_PAUSE = 30.0  # seconds between tries


class _RefusedError(Exception):
    """`smaller` says that a shorter range may be answered, and `passing` that a later try may be."""

    def __init__(self, cause: str, *, smaller: bool = False, passing: bool = True) -> None:
        super().__init__(cause)
        self.smaller, self.passing = smaller, passing


class Poller:
    """Times are whole multiples of `step` seconds on the server's clock, so every run asks for the same."""

    def __init__(self, url: str, query: str, step: int, report: Callable[[str], None]) -> None:
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise InputError("--prometheus must be an address such as http://127.0.0.1:9090")
        if step < 1:
            raise InputError(f"--step is {step}, but must be at least 1 second")
        self.address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._login = parts.username and f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        self._query, self._step, self._report = query, step, report
        self._steps, self._most_steps = 16, _MOST_STEPS  # few at first, until the number of series is known
        self._answered, self._told = False, set[str]()

    def pieces(self, after: float) -> Iterator[bytes]:
        """The points later than `after` seconds, for ever, and no more of the past than `watch` keeps."""
        step, pause = self._step, 0.0
        while True:
            try:
                settled = self._now() - min(step, _SETTLING_SECONDS)
                last = int(settled // step)
                first = int(max(after, (last - HISTORY) * step) // step) + 1
                while first <= last:
                    end = min(first + self._steps - 1, last)
                    if piece := self._points(first, end):
                        yield piece
                    first, after = end + 1, end * step
                if pause:
                    self._report(f"{self.address} answers again")
                pause = 0.0
                time.sleep((last + 1) * step - settled)
            except _RefusedError as refusal:
                if refusal.smaller and self._steps > 1:
                    self._steps = self._most_steps = self._steps // 2
                    continue
                if not (refusal.passing or self._answered):
                    raise InputError(f"{self.address}: {refusal}") from None
                if not pause:
                    self._report(f"{self.address}: {refusal}. Trying again until it answers")
                pause = min(2.0 * pause or 0.5, _LONGEST_PAUSE)
                time.sleep(pause)

    def _now(self) -> float:
        return float(self._ask("query", query="time()")["result"][0])

    def _points(self, first: int, last: int) -> bytes:
        step = self._step
        found = self._ask("query_range", query=self._query, start=first * step, end=last * step, step=step)
        self._answered, points = True, []
        for series in found["result"]:
            name = _series_name(series["metric"])
            points += [(moment, name, float(text)) for moment, text in series.get("values", ())]
            if "histograms" in series:
                self._tell("native histograms are left out; query their histogram_quantile or histogram_sum")
        if found["result"]:
            self._steps = max(min(_MOST_POINTS // len(found["result"]), self._most_steps), 1)
        else:
            self._steps = min(2 * self._steps, self._most_steps)
        return b"".join(
            orjson.dumps(
                {TIME: datetime.fromtimestamp(moment, UTC), KEY: name, VALUE: value},  # NaN becomes null
                option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z,
            )
            for moment, name, value in sorted(points)
        )

    def _ask(self, endpoint: str, **parameters: Any) -> Any:
        request = Request(f"{self.address}/api/v1/{endpoint}", urlencode(parameters).encode())
        if self._login:
            request.add_unredirected_header(
                "Authorization", "Basic " + base64.b64encode(self._login.encode()).decode()
            )
        try:
            with urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                answer = _envelope(response.read())
        except HTTPError as error:
            with error:
                raise _refusal(error) from None
        except (OSError, HTTPException) as error:
            raise _RefusedError(str(getattr(error, "reason", error))) from None
        if answer.get("status") != "success":
            raise _RefusedError("it does not answer as Prometheus does", passing=False)
        for warning in answer.get("warnings", ()):
            self._tell(warning)
        return answer["data"]

    def _tell(self, message: str) -> None:
        if message not in self._told and len(self._told) < 100:
            self._told.add(message)
            self._report(f"{self.address}: {message}")


def _envelope(body: bytes) -> dict[str, Any]:
    try:
        answer = orjson.loads(body)
    except orjson.JSONDecodeError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _refusal(error: HTTPError) -> _RefusedError:
    """422 includes a query that would load too many samples. 503 is a timeout, or a server starting."""
    try:
        answer = _envelope(error.read())
    except (OSError, HTTPException):
        answer = {}
    return _RefusedError(
        str(answer.get("error") or f"{error.code} {error.reason}"),
        smaller=answer.get("errorType") in ("execution", "timeout"),
        passing=error.code >= HTTPStatus.INTERNAL_SERVER_ERROR or error.code == HTTPStatus.TOO_MANY_REQUESTS,
    )


def _series_name(labels: dict[str, str]) -> str:
    """As PromQL writes it."""
    pairs = (
        f"{name}={orjson.dumps(text).decode()}" for name, text in sorted(labels.items()) if name != "__name__"
    )
    return f"{labels.get('__name__', '')}{{{','.join(pairs)}}}"
