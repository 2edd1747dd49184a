"""How every timing is taken and printed."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float | None = None
    """Of the largest process."""


# A child's peak memory starts from its parent's, so a bare interpreter stands between.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_DUP2, 2, 1)]
command = [sys.executable, *sys.argv[1:]]
child = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def process(*arguments: object, stdin: Path | None = None, **environment: str) -> Timing:
    """Time a Python process from start to exit, with the children that it waited for."""
    with Path(stdin or os.devnull).open("rb") as source:
        done = subprocess.run(
            [sys.executable, "-S", "-c", LAUNCHER, *map(str, arguments)],
            stdin=source,
            capture_output=True,
            env=os.environ | environment,
            check=False,
        )
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr.decode()[-2000:]}")
    wall_s, cpu_s, peak = map(float, done.stdout.split())
    return Timing(wall_s, cpu_s, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


def median(measure: Callable[[], Timing], repeats: int = 3) -> Timing:
    return sorted(measure() for _ in range(repeats))[repeats // 2]


def command(*arguments: object, stdin: Path | None = None) -> Timing:
    """Time `faultlab ARGUMENTS`."""
    return process("-m", "faultlab", *arguments, stdin=stdin)


def once(function: Callable[[], object]) -> Timing:
    wall_s, cpu_s = time.perf_counter(), time.process_time()
    function()
    return Timing(time.perf_counter() - wall_s, time.process_time() - cpu_s)


def call(function: Callable[[], object], repeats: int = 3) -> Timing:
    """The median of some calls in this process, after one that is not counted."""
    function()
    return median(lambda: once(function), repeats)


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
