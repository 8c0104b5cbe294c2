"""Repeats on a Dask cluster. Its workers start the same agent processes as a local run does."""

import uuid
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from auditcore._model.errors import InputError, describe, missing_extra
from auditcore._regress.run.jobs import Job, Needs
from auditcore._regress.run.pool import Workers
from auditcore._regress.run.results import Record, crash_record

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
                local.set_exception(InputError(f"{self._address}: the cluster failed: {describe(error)}"))
            self._running.discard(remote)

        remote = self._client.submit(_repeat, *self._arguments, job, pure=False)
        self._running.add(remote)
        remote.add_done_callback(finish)
        return local

    def close(self) -> None:
        with suppress(Exception):
            self._client.cancel(list(self._running))
            self._client.run(_release, self._run, on_error="ignore")
        self._client.close()
