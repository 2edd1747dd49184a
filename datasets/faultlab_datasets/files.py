"""Writing a file without ever damaging the one that it replaces."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def sync(path: Path) -> None:
    """Wait until what has been written to a file is on the disk."""
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing(
    target: PathLike, *, folder: Path | None = None, durable: bool = True
) -> Iterator[Path]:
    """Give a path beside `target`, and rename it to `target` once the block has succeeded.

    `folder` is another place for the draft, on the same disk. A `durable` file is on the disk
    before the rename, and so survives a power cut.
    """
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    name = f".{target.stem}.{uuid.uuid4().hex[:8]}.draft{target.suffix}"
    draft = (folder or target.parent) / name
    try:
        yield draft
        if durable:
            sync(draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
