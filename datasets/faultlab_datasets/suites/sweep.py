"""The values of a table's quantities for any of its cases, without making the others first."""

import math
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from faultlab_datasets.suites.places import Feeder
from faultlab_datasets.suites.quantities import Varies

Columns = dict[str, NDArray]


class Quantity(NamedTuple):
    key: str
    """Its path in the suite."""
    value: Any
    varies: Varies


def varying(table: BaseModel) -> Iterator[tuple[str, str, Varies]]:
    """The key, the label column and the rules of each quantity that a table can set."""
    for key, field in type(table).model_fields.items():
        for varies in field.metadata:
            if isinstance(varies, Varies):
                yield key, varies.column or key, varies


def quantities(name: str, table: BaseModel) -> Iterator[tuple[str, Quantity]]:
    """The quantities that a table does set, by their label column."""
    for key, column, varies in varying(table):
        if getattr(table, key) is not None:
            yield column, Quantity(f"{name}.{key}", getattr(table, key), varies)


def chances(seed: int, stream: str, start: int, count: int, width: int = 1) -> NDArray[np.float64]:
    """Rows `start` onward of an endless table of uniform numbers, one for each seed and name."""
    bits = np.random.PCG64([seed, zlib.crc32(stream.encode())])
    return np.random.Generator(bits.advance(start * width)).random((count, width))


class Sweep:
    """Every combination of the lists, `repeats` times each, with the distributions drawn anew.

    With `swept=False` a list is one more thing to draw from.
    """

    _SLOWEST = ("fault_type", "line", "position", "location_km", "resistance_ohm")

    def __init__(
        self,
        stream: str,
        seed: int,
        given: dict[str, Quantity],
        items: dict[str, list[str]],
        feeder: Feeder | None = None,
        repeats: int = 1,
        swept: bool = True,
    ) -> None:
        self.quantities, self._items, self._feeder = given, items, feeder
        self._stream, self._seed = stream, seed
        self._axes: list[Columns] = []
        for column in [
            *(c for c in self._SLOWEST if c in given),
            *(c for c in given if c not in self._SLOWEST),
        ]:
            _, value, varies = given[column]
            if isinstance(value, dict) or (isinstance(value, list) and not swept):
                continue
            values = varies.array(value if isinstance(value, list) else [value])
            self._axes.append(self._places(values) if column == "location_km" else {column: values})
        self._shape = [*(len(next(iter(axis.values()))) for axis in self._axes), repeats]
        self.count = math.prod(self._shape)

    def columns(self, start: int, count: int) -> Columns:
        """Numbers past `self.count` begin the sweep again, with new draws."""
        indices = np.unravel_index(np.arange(start, start + count) % self.count, self._shape)
        columns = {
            column: values[index]
            for axis, index in zip(self._axes, indices, strict=False)
            for column, values in axis.items()
        }
        for column, (_, value, varies) in self.quantities.items():
            width = len(self._items[varies.per]) if varies.per else 1
            if column not in columns:
                drawn = varies.draw(value, self.chances(column, start, count, width))
                columns[column] = drawn if varies.per else drawn[:, 0]
            elif varies.per:
                columns[column] = columns[column][:, None].repeat(width, axis=1)
        if self._feeder is not None and "location_km" not in columns:
            columns["location_km"] = self._feeder.distance_km(columns["line"], columns["position"])
        elif self._feeder is not None and "position" not in columns:
            columns |= self._one_place_each(
                columns["location_km"], self.chances("line", start, count)
            )
        return columns

    def chances(self, column: str, start: int, count: int, width: int = 1) -> NDArray[np.float64]:
        return chances(self._seed, f"{self._stream}/{column}", start, count, width)

    def _places(self, distances_km: NDArray) -> Columns:
        assert self._feeder is not None
        rows = [(km, *place) for km in distances_km for place in self._feeder.places(km)]
        names = "location_km", "line", "position"
        return dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))

    def _one_place_each(self, distances_km: NDArray, chance: NDArray) -> Columns:
        assert self._feeder is not None
        options = map(self._feeder.places, distances_km)
        picked = [each[int(u * len(each))] for each, u in zip(options, chance[:, 0], strict=True)]
        line, position = np.array(picked).reshape(-1, 2).T
        return {"line": line.astype(int), "position": position}
