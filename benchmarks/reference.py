"""The `reference` detector against real time."""

from pathlib import Path

from threadpoolctl import threadpool_limits

import faultlab
from benchmarks.timing import call, command, dataset, show


def run(folder: Path) -> None:
    path, output = dataset(folder, "field"), folder / "reference"
    show("`bench field reference`", command("bench", path, "reference", "--no-cache", "-o", output))
    records = list(faultlab.open(path).select(split="test"))
    signal_s = sum(record.samples / record.sample_rate_hz for record in records)
    for name, source in (
        ("fitted", output / "fitted/reference.detector"),
        ("unfitted", "reference"),
    ):
        score = faultlab.load(str(source)).score
        with threadpool_limits(1):
            timing = call(lambda score=score: [score(record).max() for record in records])
        remark = f"{signal_s / timing.cpu_s:.0f} times real time"
        show(f"scoring {len(records)} records of `field`, {name}, one core", timing, remark)
