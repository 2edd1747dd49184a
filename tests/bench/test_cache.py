"""An unchanged detector is not run again, and a changed one always is."""

import os
import py_compile
from pathlib import Path

import pytest

import faultlab
from bench_data import write_dataset

MINE = """
    from pathlib import Path

    def score(record, gain=1):
        from parts import helper  # only once it runs
        Path("calls.log").open("a+").write(".")
        return abs(record.i).max(axis=1) * helper.GAIN * int(Path("gain.txt").read_text()) * gain
"""


def run(data, detector="mine.py", **options):
    (entry,) = faultlab.bench(data, detector, **options).detectors.values()
    return entry


@pytest.fixture
def first(data, save):
    save("mine.py", MINE)
    save("parts/helper.py", "GAIN = 1")
    save("gain.txt", "1")
    py_compile.compile("parts/helper.py")
    return run(data)


def test_adding_a_detector_runs_only_that_one(data, first):
    calls = Path("calls.log").read_text()
    entries = faultlab.bench(data, ["mine.py", "overcurrent"]).detectors
    assert Path("calls.log").read_text() == calls
    assert (entries["mine"]["cached"], entries["overcurrent"]["cached"]) == (True, False)
    assert entries["mine"]["sample"] == first["sample"]


def test_any_edit_reruns_even_with_the_size_and_time_unchanged(data, first):
    for doublings, name in enumerate(["mine.py", "parts/helper.py", "gain.txt"], start=1):
        path, before = Path(name), Path(name).stat()
        head, _, tail = path.read_text().replace("axis=1", "axis=+").rpartition("1")
        path.write_text(f"{head}2{tail}".replace("axis=+", "axis=1"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert run(data)["threshold"] == first["threshold"] * 2**doublings


def test_parameters_seed_and_cases_are_part_of_the_key(data, first):
    assert not run(data, {"mine": "mine.py[gain=2]"})["cached"]
    assert not run(data, seed=1)["cached"]
    assert not run(faultlab.open(data)[:25])["cached"]


def test_a_replaced_dataset_or_a_redefined_function_reruns():
    def scaled(gain):
        return lambda record: gain * abs(record.i[:, 0])

    first = run(write_dataset("own.h5"), scaled(1))
    assert run("own.h5", scaled(1))["cached"]
    assert run("own.h5", scaled(2))["threshold"] == 2 * first["threshold"]
    assert run(write_dataset("own.h5", seed=1), scaled(1))["threshold"] != first["threshold"]


def test_a_failure_is_never_cached_and_a_damaged_entry_is_ignored(data, save, monkeypatch):
    save("mine.py", "import os\nscore = lambda record: record.time_s * int(os.environ['GAIN'])")
    assert run(data)["status"] == "error"
    monkeypatch.setenv("GAIN", "1")
    assert run(data)["status"] == "ok"
    (entry,) = Path("cache").rglob("*.pickle")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert run(data)["cached"] is False
