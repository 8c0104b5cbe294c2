"""Repeats on a Dask cluster. Its workers start the same agent processes as a local run does."""

import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from auditcore._model.errors import InputError, describe, missing_extra, warn
from auditcore._regress.run.jobs import Job, Needs
from auditcore._regress.run.pool import Workers
from auditcore._regress.run.results import Record, crash_record

_PATIENCE_SECONDS = 120.0
"""How long a cluster may have no worker. One that scales on demand starts some only once it has work."""
_POLL_SECONDS = 1.0
_workers_by_run: dict[str, Workers] = {}


def _repeat(run: str, needs: Needs, timeout: float | None, job: Job) -> Record:
    return _workers_by_run.setdefault(run, Workers(needs, timeout)).repeat(job)


def _release(run: str) -> None:
    if workers := _workers_by_run.pop(run, None):
        workers.close()


class DaskPool:
    def __init__(self, needs: Needs, timeout: float | None, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("--dask", "dask") from None
        self._dask: Any = distributed
        try:
            self._client = self._dask.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: cannot reach a Dask scheduler: {describe(error)}") from None
        self._address = address
        self._run = uuid.uuid4().hex
        self._arguments = (self._run, needs, timeout)
        self._running: set[Any] = set()
        self._closed, self._deserted = threading.Event(), False
        self._await_a_worker()
        threading.Thread(target=self._watch, name="auditcore-dask", daemon=True).start()

    def _await_a_worker(self) -> None:
        if self._client.nthreads():
            return
        warn(
            f"{self._address}: the Dask cluster has no workers; waiting up to {_PATIENCE_SECONDS:g} s for one"
        )
        try:
            self._client.submit(int, pure=False).result(_PATIENCE_SECONDS)
        except TimeoutError:
            if not self._client.nthreads():
                self._client.close()
                raise self._no_workers() from None

    def _watch(self) -> None:
        """The scheduler keeps a task for ever once the last worker has left."""
        staffed_at = time.monotonic()
        while not self._closed.wait(_POLL_SECONDS):
            with suppress(Exception):  # A lost scheduler fails the repeats by itself.
                if not self._running or self._client.nthreads():
                    staffed_at = time.monotonic()
                elif time.monotonic() - staffed_at > _PATIENCE_SECONDS:
                    self._deserted = True
                    self._client.cancel(list(self._running))

    def _no_workers(self) -> InputError:
        return InputError(
            f"{self._address}: the Dask cluster has had no workers for {_PATIENCE_SECONDS:g} s. "
            f"Start one with `dask worker {self._address}`, or leave out --dask."
        )

    def submit(self, job: Job) -> "Future[Record]":
        local: Future[Record] = Future()

        def finish(remote: Any) -> None:
            try:
                local.set_result(remote.result())
            except self._dask.KilledWorker:
                local.set_result(crash_record("every Dask worker that ran this repeat died"))
            except InputError as error:
                local.set_exception(error)
            except BaseException as error:
                failed = InputError(f"{self._address}: the cluster failed: {describe(error)}")
                local.set_exception(self._no_workers() if self._deserted else failed)
            self._running.discard(remote)

        remote = self._client.submit(_repeat, *self._arguments, job, pure=False)
        self._running.add(remote)
        remote.add_done_callback(finish)
        return local

    def close(self) -> None:
        self._closed.set()
        with suppress(Exception):
            self._client.cancel(list(self._running))
            self._client.run(_release, self._run, on_error="ignore")
        self._client.close()
