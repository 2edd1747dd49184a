"""A live CSV stream as chunks of Records, in bounded memory."""

import io
import logging
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from faultlab_datasets.errors import FaultlabError
from faultlab_datasets.record import Record
from faultlab_datasets.recordings.csv.blocks import Block, WaveformTable, joined
from faultlab_datasets.recordings.csv.reader import check_times, time_unit_s
from faultlab_datasets.recordings.frequency import measure_frequency_hz
from faultlab_datasets.recordings.options import Options
from faultlab_datasets.recordings.stretches import Stretch, from_times, jitter, step_tolerance

log = logging.getLogger(__name__)

SETTLE_S = (0.1, 5.0)
"""How much of a stretch its rate is taken from: the more, the coarser its times are."""
MAX_WAITING_ROWS = 1_000_000


class Chunk(NamedTuple):
    record: Record
    starts_stretch: bool
    """True at the start, and after a gap or a change of rate."""


def read_stream(source: io.BufferedIOBase, options: Options) -> Iterator[Chunk]:
    """Chunks as they arrive. Only the start of a stretch waits, until it shows its rate."""
    table = WaveformTable(source, options)
    for note in table.selection.notes:
        log.warning("%s.", note.capitalize())
    stream = _Stream(table, options)
    for block in chain(table, [None]):
        yield from stream.push(block)


class _Stream:
    def __init__(self, table: WaveformTable, options: Options) -> None:
        self._table = table
        self._given_rate_hz = options.sample_rate_hz
        self._frequency_hz = options.frequency_hz
        self._origin: tuple[float, float] | None = None  # the first time, and its unit in seconds
        self._waiting: list[Block] = []
        self._retry_at_rows = 0
        self._stretch: Stretch | None = None  # its `stop` counts the samples so far
        self._last: Block | None = None
        self._rounding_s = 0.0
        self._has_drifted = False

    def push(self, block: Block | None) -> Iterator[Chunk]:
        """Take the next block, or None at the end."""
        if block is not None:
            self._waiting.append(block)
        if self._stretch is not None and self._waiting:
            rows = joined(self._waiting)
            count, is_over = self._fitting(rows, self._stretch, has_ended=block is None)
            if count:
                yield Chunk(self._continue(rows.cut(0, count), self._stretch), False)
            self._waiting = [rows.cut(count)]
            if not is_over:
                return
            self._stretch = None
        waiting = sum(len(one.rows) for one in self._waiting)
        is_last = block is None or waiting > MAX_WAITING_ROWS
        is_stray = waiting < 2 and self._last is not None
        if waiting and not is_stray and (is_last or waiting >= self._retry_at_rows):
            self._waiting = [joined(self._waiting)]
            yield from self._start(self._waiting[0], is_last)

    def _start(self, head: Block, is_last: bool) -> Iterator[Chunk]:
        self._retry_at_rows = round(1.2 * len(head.rows))
        if len(head.rows) < 50 and not is_last:
            return
        signals = self._table.signals(head)
        if self._given_rate_hz:
            origin, stretches = (0.0, 1.0), [Stretch(0, len(signals), 0.0, self._given_rate_hz)]
        else:
            check_times(head)
            origin = self._origin or (head.times[0], time_unit_s(self._table, head))
            stretches = from_times((head.times - origin[0]) * origin[1])
        last, longest = stretches[-1], max(stretches, key=lambda stretch: stretch.samples)
        frequency_hz = self._frequency_hz or measure_frequency_hz(
            signals[longest.first : longest.stop], longest.sample_rate_hz
        )
        rounding_s = jitter(np.diff(head.times)) * origin[1]
        settle_s = np.clip(5000 * rounding_s, *SETTLE_S)
        is_settled = last.end_s - last.start_s >= settle_s and last.stop == len(signals)
        if not (is_last or (frequency_hz and is_settled)):
            return
        if not frequency_hz:
            raise FaultlabError("its waves show neither 50 nor 60 Hz. Give --frequency.")

        self._origin, self._frequency_hz = origin, frequency_hz
        self._waiting, self._retry_at_rows = [], 0
        self._rounding_s = rounding_s
        self._stretch = Stretch(0, last.samples, last.start_s, last.sample_rate_hz)
        self._last = head.cut(-1)
        for one in stretches:
            record = Record.from_signals(
                one.take(signals), one.sample_rate_hz, frequency_hz, one.start_s
            )
            yield Chunk(record, True)

    def _fitting(self, rows: Block, stretch: Stretch, has_ended: bool) -> tuple[int, bool]:
        """How many rows surely carry on the stretch, and whether it is over after them."""
        if self._given_rate_hz or self._last is None or self._origin is None:
            return len(rows.rows), False
        both = joined([self._last, rows])
        step_s, steps_s = 1 / stretch.sample_rate_hz, np.diff(both.times) * self._origin[1]
        fits = np.abs(steps_s - step_s) <= step_tolerance(step_s, self._rounding_s)
        count = len(fits) if fits.all() else int(fits.argmin())
        if count < len(fits):
            check_times(both.cut(count, count + 2))
        # As in a file, the row at a change to a slower rate belongs to that rate, and the row
        # before a gap stays. It takes two more rows to tell which.
        after_s = steps_s[count : count + 2]
        if len(after_s) < 2:
            return (count, True) if has_ended else (max(count - 1, 0), False)
        slows = after_s[0] > step_s and np.ptp(after_s) <= step_tolerance(
            after_s.min(), self._rounding_s
        )
        return max(count - int(slows), 0), True

    def _continue(self, block: Block, stretch: Stretch) -> Record:
        assert self._frequency_hz and self._origin
        self._last = block.cut(-1)
        self._stretch = stretch._replace(stop=stretch.stop + len(block.rows))
        drift_s = (block.times[0] - self._origin[0]) * self._origin[1] - stretch.end_s
        if abs(drift_s) > 0.01 and not (self._given_rate_hz or self._has_drifted):
            self._has_drifted = True
            log.warning(
                "By row %d the time column is %.0f ms away from the rate it began with, %.9g Hz. "
                "Events are timed by that rate.",
                *(block.rows[0], 1e3 * drift_s, stretch.sample_rate_hz),
            )
        signals = self._table.signals(block)
        return Record.from_signals(
            signals, stretch.sample_rate_hz, self._frequency_hz, stretch.end_s
        )
