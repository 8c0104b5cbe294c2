"""What a store is. A subclass supplies connections and locks."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager

from auditcore._log.stores import tables
from auditcore._log.stores.batch import Batch
from auditcore._log.stores.locks import LockSpace
from auditcore._log.stores.run_queries import RunQueries
from auditcore._log.stores.tables import Session

ADD_SEAL = "INSERT INTO seals VALUES (?, ?) ON CONFLICT DO NOTHING"


class Store(RunQueries):
    locks: LockSpace
    is_local = True
    dense = True
    """Whether positions follow each other without gaps."""

    @abstractmethod
    def writing(self, *, durable: bool = False) -> AbstractContextManager[Session]:
        """A transaction that excludes others like it. If `durable`, its commit survives a power cut."""

    @abstractmethod
    def append(self, batch: Batch, *, durable: bool, also: Callable[[Session], None] | None) -> None:
        """Store all of a batch that is not there yet, or none. `also` runs in the same transaction."""

    @abstractmethod
    def upgrade(self) -> list[str]:
        """Give it today's format. Returns the database roles whose grants were renewed."""

    def require_current(self) -> None:
        """Before a write."""
        if not self.is_current():
            self.upgrade()

    def settled(self) -> int:
        """The highest position in use, once no event can still be stored at a lower one."""
        return self.size()

    def rebuild_indexes(self, session: Session) -> None:
        tables.rebuild_indexes(session)

    def add_seal(self, size: int, statement: bytes) -> None:
        with self.writing() as session:
            session.execute(ADD_SEAL, [size, statement])

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def require_existing(self) -> None:
        """Raise InputError if there is no store here yet, without making one."""

    def wipe(self) -> None:
        """Rid the store's files of erased bytes, where a client can."""
