"""What a store is. A subclass supplies connections and locks."""

from abc import abstractmethod
from contextlib import AbstractContextManager

from auditcore._log.stores.locks import LockSpace
from auditcore._log.stores.queries import Queries
from auditcore._log.stores.tables import Session


class Store(Queries):
    name: str
    """For messages. It holds no password."""
    locks: LockSpace
    is_local = True

    @abstractmethod
    def writing(self, *, durable: bool = False) -> AbstractContextManager[Session]:
        """A transaction that excludes every other writer. If `durable`, its commit survives a power cut."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def require_existing(self) -> None:
        """Raise InputError if there is no store here yet, without making one."""

    def wipe(self) -> None:
        """Rid the store's files of erased bytes, where a client can."""
