"""From a CSV file to a Recording."""

from functools import partial
from pathlib import Path

import numpy as np

from faultlab_datasets.errors import FaultlabError
from faultlab_datasets.recordings.csv.blocks import Block, WaveformTable, joined
from faultlab_datasets.recordings.frequency import measure_frequency_hz
from faultlab_datasets.recordings.options import Options
from faultlab_datasets.recordings.recording import Recording
from faultlab_datasets.recordings.stretches import Stretch, from_times, jitter, tick_s

LIKELY_TIME_UNITS = {
    1.0: "seconds",
    1e-3: "milliseconds",
    1e-6: "microseconds",
    1e-9: "nanoseconds",
}


def read_csv(path: Path, options: Options) -> Recording:
    with path.open("rb") as file:
        table = WaveformTable(file, options)
        block = joined(list(table))
    signals = table.signals(block)
    notes = list(table.selection.notes)
    if options.sample_rate_hz:
        stretches = [Stretch(0, len(signals), 0.0, options.sample_rate_hz)]
    else:
        check_times(block)
        unit_s = time_unit_s(table, block)
        stretches = from_times((block.times - block.times[0]) * unit_s)
        if table.layout.time_unit_s is None and unit_s != 1:
            notes.append(
                f"its time column names no unit, and was read as {LIKELY_TIME_UNITS[unit_s]}"
            )
    if lone := len(signals) - sum(stretch.samples for stretch in stretches):
        notes.append(f"left out {lone} rows whose times fit no stretch")
    longest = max(stretches, key=lambda stretch: stretch.samples)
    frequency_hz = options.frequency_hz or measure_frequency_hz(
        signals[longest.first : longest.stop], longest.sample_rate_hz
    )
    return Recording(
        name=str(path),
        format="CSV",
        frequency_hz=frequency_hz or np.nan,
        channels=table.layout.channels,
        selection=table.selection,
        stretches=stretches,
        rows=signals,
        values=partial(table.values, block),
        notes=notes,
    )


def check_times(block: Block) -> None:
    """Time must advance. It may stand still only where it is rounded throughout."""
    steps = np.diff(block.times)
    wrong = steps <= 0 if jitter(steps) < 0.5 * np.median(steps if len(steps) else 0) else steps < 0
    if wrong.any():
        row = int(wrong.argmax()) + 1
        raise FaultlabError(
            f"the time in row {block.rows[row]} is {block.times[row]:.12g}, after "
            f"{block.times[row - 1]:.12g}. Mend the rows, or give --rate to ignore their times."
        )


def time_unit_s(table: WaveformTable, block: Block) -> float:
    return table.layout.time_unit_s or tick_s(
        block.times - block.times[0], table.signals(block), list(LIKELY_TIME_UNITS)
    )
