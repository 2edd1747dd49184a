from .dataset import Dataset as Dataset
from .errors import FaultlabError as FaultlabError
from .hdf5.reader import open as open
from .record import Record as Record
from .recordings.exporting import export as export
from .recordings.reading import read as read
from .recordings.table import open_recordings as open_recordings
