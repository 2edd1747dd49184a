"""The data file: rows of a sample number, a time stamp, analog values and status bits."""

import codecs
import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultlab_datasets.errors import FaultlabError
from faultlab_datasets.recordings.comtrade.config import PADDING, SAMPLE_TYPES, Config, Scaling

NO_STAMP = 0xFFFFFFFF
_MISSING = {"ASCII": (99999, 999999), "BINARY": (-(2**15),), "BINARY32": (-(2**31),), "FLOAT32": ()}
_BLANK_FIELD = re.compile(rb",[ \t]*(?=,|$)", re.MULTILINE)


class Samples(NamedTuple):
    positions: NDArray[np.int64]
    """Each row's place among the declared samples, from 0. It skips where rows were lost."""
    ticks: NDArray[np.float64]
    """Time stamps since the first row; NaN where there are none."""
    stored: NDArray
    """Shape (row, analog channel), as in the file."""


def row_type(file_type: str, analog: int, status: int) -> np.dtype:
    return np.dtype(
        [
            ("number", "<u4"),
            ("stamp", "<u4"),
            ("analog", SAMPLE_TYPES[file_type], (analog,)),
            ("status", "<u2", (-(-status // 16),)),
        ]
    )


def parse_samples(data: bytes, config: Config) -> Samples:
    """The declared rows, or as many whole ones as there are."""
    parse = _parse_text if config.file_type == "ASCII" else _parse_binary
    return parse(data, config)


def primary_values(stored: NDArray, scaling: Scaling, file_type: str) -> NDArray[np.float64]:
    """One channel in primary volts or amperes, with NaN where it is marked as missing."""
    with np.errstate(invalid="ignore", over="ignore"):
        values = stored.astype(np.float64)
        for marker in _MISSING[file_type]:
            marked = values == marker
            # Some recorders use the whole range, and clip at the value that others mark with.
            if marked.any() and not (
                scaling.lowest <= marker <= scaling.highest
                and (values[~marked] / marker > 0.8).any()
            ):
                values[marked] = np.nan
        values = values * scaling.gain + scaling.offset
        values[~(np.abs(values) < 1e30)] = np.nan  # FLOAT32 marks with its largest value
    return values


def _declared(config: Config, rows: int) -> int:
    """Some recorders give each rate's own count of samples, not its last sample."""
    counts = sum(rate.last_sample for rate in config.rates)
    return counts if counts == rows else config.samples


def _parse_binary(data: bytes, config: Config) -> Samples:
    row = row_type(config.file_type, len(config.channels), config.status_channels)
    declared = _declared(config, len(data) // row.itemsize)
    rows = np.frombuffer(data, row, min(declared, len(data) // row.itemsize))
    numbers = rows["number"].astype(np.int64)
    if len(rows) < 3 or np.any(np.diff(numbers[:3]) != 1):
        _check_row_size(data, row.itemsize, config)
    _check_not_empty(len(rows), declared)
    # A row that lost bytes shows in the number of the next one, even if that one is cut short.
    tail = data[rows.nbytes : rows.nbytes + 4] if len(rows) < declared else b""
    if len(tail) == 4 and tail.strip(PADDING):
        numbers = np.append(numbers, int.from_bytes(tail, "little"))
    fits = len(data) == declared * row.itemsize
    where = f"it has {len(data):,} bytes for {declared:,} rows of {row.itemsize}"
    positions = _positions(numbers, fits, len(rows) < declared, where)[: len(rows)]

    # Stamps wrap at 32 bits, and may start below zero.
    steps = np.diff(rows["stamp"]).astype(np.int64)
    steps[steps >= 2**32 - 2**28] -= 2**32
    ticks = np.concatenate([[0.0], np.cumsum(steps, dtype=np.float64)])
    ticks[rows["stamp"] == NO_STAMP] = np.nan
    return Samples(
        positions[positions < declared],
        ticks[positions < declared],
        rows["analog"][: np.sum(positions < declared)],
    )


def _check_row_size(data: bytes, expected: int, config: Config) -> None:
    """Find the size at which the sample numbers count up, and refuse any but the expected."""
    if data and not data[:200].translate(None, b"0123456789+-.,eE \t\r\n"):
        raise FaultlabError(f"the configuration says {config.file_type}, but the data is text.")
    first = int.from_bytes(data[:4], "little")
    for size in range(8, min(len(data) // 2, 2**16)):
        following = (data[k * size : k * size + 4] for k in (1, 2))
        if [int.from_bytes(number, "little") - first for number in following] == [1, 2]:
            if size == expected:
                return
            raise FaultlabError(
                f"the data has rows of {size} bytes, but {len(config.channels)} analog and "
                f"{config.status_channels} status channels in {config.file_type} need {expected}."
            )


def _parse_text(data: bytes, config: Config) -> Samples:
    analog = len(config.channels)
    fields = 2 + analog + config.status_channels
    lines = data.removeprefix(codecs.BOM_UTF8).rstrip(PADDING).splitlines()
    lines = [line for line in lines if line.strip(PADDING)]
    if lines and b"\x00" in data[:8]:
        raise FaultlabError("the configuration says ASCII, but the data is not plain text.")
    declared = _declared(config, len(lines))
    fits = len(lines) == declared
    if lines and len(lines) <= declared:
        *_, last = found = lines[-1].split(b",")
        may_be_cut = not fits and not config.status_channels
        if not data.rstrip(b"\x1a\x00").endswith((b"\n", b"\r")) and (
            len(found) < fields or may_be_cut or (len(found) == fields and not last.strip())
        ):
            lines.pop()
    del lines[declared:]
    _check_not_empty(len(lines), declared)
    # A spare comma at the end of the rows is harmless, if they all have it.
    if all(line.count(b",") == fields and line.rstrip().endswith(b",") for line in lines):
        fields += 1
    for row, line in enumerate(lines, start=1):
        if line.count(b",") + 1 != fields:
            raise FaultlabError(
                f"row {row} of the data has {line.count(b',') + 1} fields, but {analog} analog "
                f"and {config.status_channels} status channels need {fields}."
            )
    table = _numbers(lines, 2 + analog)
    numbers = np.nan_to_num(table[:, 0]).clip(-(2**40), 2**40).astype(np.int64)
    where = f"it has {len(lines):,} rows for {declared:,} samples"
    positions = _positions(numbers, fits, len(lines) < declared, where)
    table = table[: np.searchsorted(positions, declared)]
    stamps = np.where(np.abs(table[:, 1]) < 1e18, table[:, 1], np.nan)
    return Samples(positions[: len(table)], stamps - stamps[0], table[:, 2:])


def _numbers(lines: list[bytes], columns: int) -> NDArray[np.float64]:
    def load(rows: list[bytes]) -> NDArray[np.float64]:
        return np.loadtxt(
            rows, delimiter=",", usecols=range(columns), comments=None, ndmin=2, encoding="latin-1"
        )

    try:
        return load(lines)
    except ValueError:
        lines = _BLANK_FIELD.sub(b",nan", b"\n".join(lines)).split(b"\n")
    try:
        return load(lines)
    except ValueError as error:
        found = re.search(r"string (.*) to \w+ at row (\d+), column (\d+)", str(error))
        if found is None:
            raise FaultlabError(f"the data is not rows of numbers: {error}") from None
        raise FaultlabError(
            f"row {int(found[2]) + 1} of the data has {found[1]} in field {found[3]}, not a number."
        ) from None


def _check_not_empty(rows: int, declared: int) -> None:
    if not rows:
        raise FaultlabError(f"the data holds 0 whole samples, and {declared:,} are declared.")


def _positions(
    numbers: NDArray[np.int64], fits: bool, is_short: bool, where: str
) -> NDArray[np.int64]:
    """Follow the sample numbers, which stop counting where bytes or rows were lost or added."""
    steps = np.diff(numbers)
    counts = steps == 1
    if counts.all():
        return np.arange(len(numbers))
    alone = np.append(counts[1:], False) & np.append(True, counts[:-1])
    restarts = alone & (numbers[1:] <= 1) & (steps < 0)
    skips = alone & (steps > 1) & is_short
    # Where the size is exactly right, odd numbering is only odd: some recorders write zeros.
    harmless = (steps >= 0) & (steps <= 2**16) if fits else np.full(len(steps), not steps.any())
    if len(broken := np.flatnonzero(~(counts | restarts | skips | harmless))):
        row = int(broken[0])
        raise FaultlabError(
            f"the data is damaged after row {row + 1:,}: sample number {numbers[row]} is followed "
            f"by {numbers[row + 1]}, and {where}."
        )
    return np.concatenate([[0], np.cumsum(np.where(skips, steps, 1))])
