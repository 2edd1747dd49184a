"""Telling a user's own code from the libraries around it."""

import functools
import inspect
import site
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import faultlab_datasets

_FAULTLAB = (Path(__file__).parent, Path(faultlab_datasets.__file__).parent)


@functools.cache
def _library_folders() -> tuple[Path, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    # On Windows the environment's root is listed too, and a project may lie below it.
    return tuple(Path(folder) for folder in folders if Path(folder) != Path(site.PREFIXES[0]))


def is_installed(file: str) -> bool:
    """Whether a file belongs to Python or to an installed library."""
    return any(Path(file).is_relative_to(folder) for folder in _library_folders())


def is_users(file: str) -> bool:
    """Whether a file is neither installed nor part of faultlab."""
    ours = any(Path(file).is_relative_to(folder) for folder in _FAULTLAB)
    return not (ours or file.startswith("<frozen") or is_installed(file))


def users_line(frames: Iterable[tuple[str, int | None]]) -> str:
    """' (mine.py, line 3)' for the first of (file, line) that is the user's; else nothing."""
    return next((f" ({file}, line {line})" for file, line in frames if is_users(file)), "")


def raised_at(error: BaseException) -> str:
    """The user's line that is nearest to where an error was raised."""
    frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append((error.filename, error.lineno))
    # Compiled extensions report their sources by relative paths.
    return users_line(frame for frame in reversed(frames) if not frame[0].endswith(".pyx"))


def defined_at(function: Any) -> str:
    """The user's line at which a function starts."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return users_line([(code.co_filename, code.co_firstlineno)] if code else [])
