"""Runs heats in worker processes, so that a crash or a faulting kernel costs one heat only."""

import fcntl
import multiprocessing
import sys
import tempfile
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path

from benchmarks.gpu.driver import Driver
from benchmarks.gpu.heat import Heat, Prepared, Result

WHOLE_HEAT = "all contenders"


@dataclass(frozen=True)
class Crew:
    """Each process compiles a batch of heats in its threads, and then waits for the GPU."""

    processes: int
    threads: int
    batch: int


@contextmanager
def _exclusive(lock: Path) -> Iterator[None]:
    """Unlike a semaphore, a file's lock is released when its holder dies."""
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _failure(heat: Heat, reason: str) -> Result:
    return Result(heat.job.group, heat.job.matrix, failed={WHOLE_HEAT: reason})


def _work(connection: Connection, thread_count: int, lock: Path) -> None:
    """Answers each heat with its result, and with whether this process can go on."""
    driver = Driver()
    threads = futures.ThreadPoolExecutor(thread_count)
    is_entered = False
    while batch := connection.recv():
        started = deque(threads.submit(Prepared, heat, threads) for heat in batch)
        futures.wait([f for one in started if not one.exception() for f in one.result().pending])
        for heat in batch:
            with _exclusive(lock):
                try:
                    if not is_entered:
                        driver.enter()
                        is_entered = True
                    result = started.popleft().result().run(driver)
                except Exception as error:
                    traceback.print_exc()
                    result = _failure(heat, f"{type(error).__name__}: {error}")
                is_usable = driver.is_usable()
            connection.send((result, is_usable))
            if not is_usable:
                return


class _Worker:
    def __init__(self, crew: Crew, lock: Path) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, crew.threads, lock))
        self._process.start()
        theirs.close()
        self.heats: deque[Heat] = deque()

    def assign(self, heats: list[Heat]) -> None:
        self.heats.extend(heats)
        self.connection.send(heats)

    def receive(self) -> tuple[Result, bool]:
        heat = self.heats.popleft()
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            return _failure(heat, f"the process died with status {self._process.exitcode}"), False

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self.connection.close()


def run_heats(heats: Sequence[Heat], crew: Crew, seconds: float) -> list[Result]:
    """The results that are in when the time is up."""
    started = time.monotonic()
    waiting = deque(heats)
    workers: list[_Worker] = []
    results: list[Result] = []

    def next_batch() -> list[Heat]:
        return [waiting.popleft() for _ in range(min(crew.batch, len(waiting)))]

    with tempfile.TemporaryDirectory() as folder:
        try:
            while (waiting or workers) and (left := started + seconds - time.monotonic()) > 0:
                while waiting and len(workers) < crew.processes:
                    workers.append(_Worker(crew, Path(folder, "gpu.lock")))
                    workers[-1].assign(next_batch())
                ready = wait([worker.connection for worker in workers], min(left, 60))
                for worker in [worker for worker in workers if worker.connection in ready]:
                    result, can_go_on = worker.receive()
                    results.append(result)
                    progress = f"{len(results)}/{len(heats)}, {time.monotonic() - started:.1f} s"
                    print(f"[{progress}] {result.group}: {result.matrix}", file=sys.stderr)
                    if not can_go_on or not (worker.heats or waiting):
                        waiting.extendleft(reversed(worker.heats))
                        workers.remove(worker)
                        worker.stop()
                    elif not worker.heats:
                        worker.assign(next_batch())
        finally:
            for worker in workers:
                worker.stop()
    return results
