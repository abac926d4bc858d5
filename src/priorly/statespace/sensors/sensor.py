"""Named sensors, and their readings merged onto one timeline."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from priorly._arrays import Floats, Ints, as_finite
from priorly.errors import InputError
from priorly.sequential.clock import read_times
from priorly.sequential.data import as_block
from priorly.statespace.noises import noise_per_row
from priorly.storage import Storable


@dataclasses.dataclass(frozen=True, eq=False)
class Sensor(Storable):
    """One source of readings: y = H z + N(0, R).

    Attributes:
        H: A matrix. For `Motion` also "position", "velocity" or "acceleration"; for `NonlinearKalman`
            also a function of the state.
        R: A number, a diagonal or a matrix. If it is left out or is a prior, `fit` learns it.
        rate: Readings per unit of time, from time 0. It stands in for times that are left out.
        angles: Which entries of a reading are angles in radians, for `NonlinearKalman`.
        jacobian: The derivative of a function `H`, for the extended filter.
    """

    H: Any
    R: Any = None
    _: dataclasses.KW_ONLY
    rate: float | None = None
    angles: Any = ()
    jacobian: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if self.rate is not None:
            rate = as_finite(self.rate, "rate")
            if rate.ndim or not rate > 0:
                raise InputError(f"rate is {self.rate!r}, but must be a positive number")
            vars(self)["rate"] = float(rate)

    def to_record(self) -> dict[str, Any]:
        return dict(vars(self))


class SensorSlot(NamedTuple):
    """A sensor's place in a row, and the name of its noise among the model's parameters."""

    sensor: Sensor
    columns: slice
    parameter: str

    @property
    def size(self) -> int:
        return int(self.columns.stop - self.columns.start)


def slot_of(slots: Mapping[str, SensorSlot], name: Any) -> SensorSlot:
    if not name or name not in slots:
        known = "the model has no named sensors" if "" in slots else f"the sensors are {', '.join(slots)}"
        raise InputError(f"there is no sensor {name!r}: {known}")
    return slots[name]


def merge_readings(
    slots: Mapping[str, SensorSlot], readings: Mapping[str, Any], inputs: Mapping[str, Any]
) -> tuple[Floats, dict[str, Any]]:
    """Lay readings by sensor side by side, in order of time, with NaN where a sensor is silent."""
    blocks = {name: as_block(values, name, slot_of(slots, name).size) for name, values in readings.items()}
    if not blocks:
        raise InputError("y holds no sensor's readings")
    merged, t = dict(inputs), inputs.get("t")
    if isinstance(t, Mapping) or (t is None and any(slots[name].sensor.rate for name in blocks)):
        times = {name: _times_of(name, slots[name], t or {}, len(block)) for name, block in blocks.items()}
        for name in (t or {}).keys() - {"u"}:
            slot_of(slots, name)
        if t and "u" in t:
            times["u"] = read_times(t["u"], "t['u']")
        merged["t"], rows = _interleave(times)
        if "u" in times:
            merged["u"] = _held_controls(inputs.get("u"), times["u"], merged["t"])
        count = len(merged["t"])
    else:
        count = max(map(len, blocks.values()))
        if any(len(block) != count for block in blocks.values()):
            raise InputError(
                "the sensors have different numbers of readings: give each a rate, or t= by name"
            )
        rows = dict.fromkeys(blocks, np.arange(count))
    size = sum(slot.size for slot in slots.values())
    y = np.full((count, size), np.nan)
    for name, block in blocks.items():
        y[rows[name], slots[name].columns] = block
    noises = inputs.get("R")
    if noises is not None and not isinstance(noises, Mapping) and len(blocks) == 1:
        noises = dict.fromkeys(blocks, noises)
    if isinstance(noises, Mapping):
        merged["R"] = np.full((count, size, size), np.nan)
        for name, values in noises.items():
            slot, mine = slot_of(slots, name), rows.get(name, ())
            noise = noise_per_row(values, f"R[{name!r}]", slot.size)
            if len(noise) != len(mine):
                raise InputError(f"R[{name!r}] has {len(noise)} rows, but there are {len(mine)} readings")
            merged["R"][mine, slot.columns, slot.columns] = noise
    return y, merged


def _times_of(name: str, slot: SensorSlot, t: Mapping[str, Any], count: int) -> NDArray[Any]:
    if name in t:
        times = read_times(t[name], f"t[{name!r}]")
        if times.shape != (count,):
            raise InputError(f"t[{name!r}] has the shape {times.shape}, but there are {count} readings")
        return times
    if slot.sensor.rate is None:
        raise InputError(f"the sensor {name!r} has no rate, so it needs times: t={{{name!r}: ...}}")
    return np.arange(count) / slot.sensor.rate


def _interleave(times: Mapping[str, NDArray[Any]]) -> tuple[NDArray[Any], dict[str, Ints]]:
    """The times of all rows, and each reading's row. Sensors share a row where they share a time."""
    filled = {name: mine for name, mine in times.items() if len(mine)}
    if len({mine.dtype for mine in filled.values()}) > 1:
        raise InputError("some sensors' times are dates and others are numbers")
    instants = np.unique(np.concatenate(list(filled.values()) or [np.empty(0)]))
    repeats = np.zeros(len(instants), np.int64)
    places = {name: np.searchsorted(instants, mine.astype(instants.dtype)) for name, mine in times.items()}
    for place in places.values():
        repeats = np.maximum(repeats, np.bincount(place, minlength=len(instants)))
    starts, rows = np.cumsum(repeats) - repeats, {}
    for name, place in places.items():
        order = np.argsort(place, kind="stable")
        rows[name] = starts[place]
        rows[name][order] += np.arange(len(place)) - np.searchsorted(place[order], place[order])
    return np.repeat(instants, repeats), rows


def _held_controls(u: Any, times: NDArray[Any], wanted: NDArray[Any]) -> Floats:
    """A control acts in the gap that ends at its time, and the last one stays."""
    if u is None or times.shape != np.shape(u)[:1] or not len(times):
        raise InputError("t['u'] must hold one time for each row of the controls, u=")
    order = np.argsort(times, kind="stable")
    return as_finite(u, "u")[order[np.minimum(np.searchsorted(times[order], wanted), len(times) - 1)]]
