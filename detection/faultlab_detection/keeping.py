"""A detector as bytes: for another process, or for a file that `loading.load` reads back."""

import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from faultlab_datasets.files import PathLike, replacing
from faultlab_detection.contract import Detector, DetectorError, blaming
from faultlab_detection.origins import is_users, make_importable, module_file

_HEADER = b"faultlab detector, format 1\n"


def keep(detector: Detector, path: PathLike) -> None:
    """Write a detector, with what it has learnt and its threshold, to a `.detector` file."""
    with blaming(f"Keeping {detector.name}"):
        kept = freeze(detector)
    with replacing(path) as draft:
        draft.write_bytes(kept)


def freeze(detector: Any) -> bytes:
    """Pickle a detector together with the user's own code, so that later edits cannot alter it."""
    model = detector.model if isinstance(detector, Detector) else detector
    home = model if isinstance(model, ModuleType) else sys.modules.get(_module_name(model))
    file = _users_file(home)
    folder = Path(file).parent if file else None
    registered = cloudpickle.list_registry_pickle_by_value()
    # Its neighbours go with it, since `fit` may have left state in any of them.
    modules = [
        module
        for name, module in list(sys.modules.items())
        if folder and (file := _users_file(module)) and _is_neighbour(name, Path(file), folder)
        if name == module.__name__ and name not in registered
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return _HEADER + pickle.dumps((folder and str(folder), cloudpickle.dumps(detector), None))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def restore(kept: bytes) -> Any:
    if not kept.startswith(_HEADER):
        raise DetectorError("That file is not a detector kept by `faultlab bench`.")
    folder, pickled, threshold = pickle.loads(kept.removeprefix(_HEADER))
    if folder:
        make_importable(Path(folder))  # for what it imports from there while it runs
    detector = pickle.loads(pickled)
    if threshold is not None:
        detector.threshold = threshold
    return detector


def with_threshold(kept: bytes, threshold: float) -> bytes:
    """Set a frozen `Detector`'s threshold without running any of its code."""
    folder, pickled, _ = pickle.loads(kept.removeprefix(_HEADER))
    return _HEADER + pickle.dumps((folder, pickled, threshold))


def _is_neighbour(name: str, file: Path, folder: Path) -> bool:
    """Whether a module is in the folder, or in a package that is imported from there."""
    package = name.partition(".")[0]
    below = file.is_relative_to(folder / package) and package != "faultlab"
    return file.parent == folder or below


def _module_name(model: Any) -> str:
    return getattr(model, "__module__", None) or type(model).__module__


def _users_file(module: Any) -> str | None:
    file = module_file(module)
    return file if file and is_users(file) else None
