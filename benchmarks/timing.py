"""How every timing is taken and printed."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float | None = None
    """Of the largest process."""


def process(*arguments: object, stdin: Path | None = None) -> Timing:
    """Time a Python process from start to exit, with the children that it waited for."""
    with tempfile.TemporaryFile() as log, Path(stdin or os.devnull).open("rb") as source:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdin=source, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall_s = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise RuntimeError(f"{arguments} failed:\n{log.read().decode()[-2000:]}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Timing(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * bytes_per_unit / 1e6)


def command(*arguments: object, stdin: Path | None = None) -> Timing:
    """Time `faultlab ARGUMENTS`."""
    return process("-m", "faultlab", *arguments, stdin=stdin)


def call(function: Callable[[], object], repeats: int = 3) -> Timing:
    """The median of some calls in this process, after one that is not counted."""
    function()
    timings = []
    for _ in range(repeats):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        function()
        timings.append(Timing(time.perf_counter() - wall_s, time.process_time() - cpu_s))
    return sorted(timings)[repeats // 2]


def show(what: str, timing: Timing, remark: str = "") -> Timing:
    """Print one row of a Markdown table."""
    peak = "" if timing.peak_mb is None else f"{timing.peak_mb:.0f}"
    print(f"| {what} | {timing.wall_s:.3g} | {timing.cpu_s:.3g} | {peak} | {remark} |", flush=True)
    return timing


def dataset(folder: Path, suite: str) -> Path:
    """The file of a built-in suite, made if no earlier benchmark has made it."""
    path = folder / f"{suite}.h5"
    if not path.exists():
        command("generate", suite, "-o", path)
    return path
