"""The process inside a `Sandbox`: it runs requests on one `Host`."""

import faulthandler
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from faultlab_datasets.errors import FaultlabError
from faultlab_detection.benchmark.host import Host
from faultlab_detection.benchmark.inputs import Watcher
from faultlab_detection.benchmark.sandbox import EXIT_GRACE_S, kill_group


def main() -> None:
    incoming, outgoing = _take_standard_streams()
    faulthandler.enable(outgoing)
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    watcher = Watcher()

    @contextmanager
    def guard(doing: str, limit_s: float) -> Iterator[None]:
        outgoing.write(f"> {' '.join(doing.split())}\n".encode(errors="replace"))
        outgoing.flush()
        # This watchdog is written in C: it ends even a loop that never lets go of the GIL.
        faulthandler.dump_traceback_later(limit_s, exit=True, file=outgoing)
        watcher.active = True
        try:
            yield
        finally:
            watcher.active = False
            faulthandler.cancel_dump_traceback_later()

    host = Host(guard, watcher)
    while (request := requests.get()) is not None:
        try:
            job, arguments = pickle.loads(request)
            answer = job(host, *arguments)
        except FaultlabError as error:
            answer = error
        reply = pickle.dumps((answer, watcher.news()))
        outgoing.write(b"= %d\n" % len(reply) + reply)
        outgoing.flush()


def _take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep the pipes to ourselves. What a detector prints goes to standard error."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return incoming, outgoing


def _listen(incoming: IO[bytes], requests: queue.SimpleQueue[bytes | None]) -> None:
    """Pass requests on, and do not outlive the benchmark, however that ends."""
    with suppress(EOFError, pickle.UnpicklingError), incoming:
        while True:
            requests.put(pickle.load(incoming))
    requests.put(None)
    time.sleep(EXIT_GRACE_S)
    kill_group(os.getpid())


if __name__ == "__main__":
    try:
        main()
    except BrokenPipeError:  # the benchmark, or the cluster's worker, has gone
        kill_group(os.getpid())
