"""Opening a recording of any format."""

import logging
from pathlib import Path

from faultlab_datasets.errors import FaultlabError, naming
from faultlab_datasets.files import PathLike
from faultlab_datasets.recordings.comtrade import reader as comtrade
from faultlab_datasets.recordings.csv.reader import read_csv
from faultlab_datasets.recordings.options import Options
from faultlab_datasets.recordings.recording import Recording
from faultlab_datasets.recordings.selection import Wanted

log = logging.getLogger(__name__)

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def read(
    path: PathLike,
    channels: Wanted = None,
    *,
    sample_rate_hz: float | None = None,
    frequency_hz: float | None = None,
    encoding: str = "utf-8",
) -> Recording:
    """Read a COMTRADE or CSV file as Records in primary volts and amperes.

    Args:
        path: A .cfg, .dat or .cff file. Any other name is read as CSV.
        channels: Six names or numbers, in the order VA, VB, VC, IA, IB, IC, with "-" for one
            that is absent; three of one kind; or a part of the name of one three-phase set.
            By default they are recognised from the file.
        sample_rate_hz: For a file without times. It replaces any time axis that the file has.
        frequency_hz: The grid's nominal frequency. By default it comes from the file or its waves.
        encoding: Of the text in the file.

    Whatever had to be chosen, mended or left out is logged, and kept in the result's `notes`.
    """
    recording = load(path, Options(channels, sample_rate_hz, frequency_hz, encoding))
    log_notes(recording)
    return recording


def log_notes(recording: Recording) -> None:
    for note in recording.notes:
        log.warning("%s: %s.", recording.name, note)


def load(path: PathLike, options: Options) -> Recording:
    """`read`, without logging."""
    path = Path(path)
    with naming(path):
        if not path.exists() or path.is_dir():
            raise FaultlabError(
                "this is a folder, not a file." if path.is_dir() else "no such file."
            )
        if path.suffix.lower() in comtrade.SUFFIXES:
            return comtrade.read_comtrade(path, options)
        if is_dataset(path):
            raise FaultlabError(
                "this is a dataset, not a recording. `faultlab export` writes one of its cases as "
                "a recording, and `faultlab.open` reads it in Python."
            )
        return read_csv(path, options)


def files_of(path: Path) -> list[Path]:
    """Every file that `read` takes samples from."""
    return comtrade.files_of(path) if path.suffix.lower() in comtrade.SUFFIXES else [path]


def is_dataset(path: PathLike) -> bool:
    """Whether a file is HDF5, by its name or by its first bytes."""
    path = Path(path)
    if path.suffix.lower() in (".h5", ".hdf5"):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
