"""A real PostgreSQL server on loopback, and a `store` fixture that runs a test on each kind of store."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from auditcore._log.signing.keys import create_private, new_key_pem, new_secret
from support.link import Link

_USER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def program(name):
    """The path of a server's program. Without it a test is skipped, except in CI."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    found = shutil.which(name, path=os.pathsep.join([*map(str, versions), os.environ["PATH"], "/usr/sbin"]))
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}, which is not installed")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class _Daemon:
    """A child process that speaks PostgreSQL's protocol. As root, it runs as nobody."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="auditcore-pg-"))
        if _USER:
            shutil.chown(self.folder, _USER["user"])
        self.port = free_port()
        self._process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, parameters=None, *, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def start(self):
        """Returns once it takes connections. It does nothing if the server runs."""
        import psycopg

        if self._process:
            return
        log = self.folder / "output.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self._command(), cwd=self.folder, stdout=output, stderr=output, **_USER
            )
        deadline = time.monotonic() + 120
        while True:
            try:
                self.sql("SELECT 1")
                return
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start:\n{log.read_text()}") from None
                time.sleep(0.05)

    def stop(self, *, crash=False):
        """With `crash`, what it had not yet written is lost, and the next start is a recovery."""
        if self._process:
            self._process.send_signal(self._signal(crash))
            self._process.wait()
            self._process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()


class PostgresServer(_Daemon):
    def __init__(self, *, fsync=False):
        initdb, self._postgres = program("initdb"), program("postgres")
        super().__init__()
        self._fsync = "on" if fsync else "off"
        self._numbers = itertools.count(1)
        options = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, *options], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **_USER)

    def _command(self):
        where = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return [self._postgres, *where, "-c", f"fsync={self._fsync}", "-c", "max_connections=200"]

    def _signal(self, crash):
        return signal.SIGQUIT if crash else signal.SIGINT

    @contextmanager
    def database(self):
        """The URL of a new, empty database."""
        name = f"test_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self.start()
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")


class PgBouncer(_Daemon):
    """In front of every database of `server`. Keywords are settings of pgbouncer.ini."""

    def __init__(self, server, **options):
        self._pgbouncer = program("pgbouncer")
        super().__init__()
        options = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "any",
            "pool_mode": "transaction",
            **options,
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port} user=postgres", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in options.items()]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")

    def _command(self):
        return [self._pgbouncer, "pgbouncer.ini"]

    def _signal(self, crash):
        return signal.SIGKILL

    def before(self, url):
        """The URL of the same database through the pooler."""
        return self.url(url.rpartition("/")[2])


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_store(postgres_server, own_folder, tmp_path, monkeypatch):
    """The URL of a new database, set as the store of this process and its children, with a key."""
    for name, content in (("KEY", new_key_pem()), ("SECRET", new_secret())):
        create_private(path := tmp_path / "identity" / name.lower(), content)
        monkeypatch.setenv(f"AUDITCORE_{name}", str(path))
    with postgres_server.database() as url:
        monkeypatch.setenv("AUDITCORE_STORE", url)
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, own_folder, tmp_path, monkeypatch):
    """The location of an empty store of each kind, set for this process and its children."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_store")
    location = str(tmp_path / "store" / "log.db")
    monkeypatch.setenv("AUDITCORE_STORE", location)
    return location


@pytest.fixture
def link(postgres_store, monkeypatch):
    """A new store that this process and its children reach through a `Link`."""
    with Link(postgres_store) as between:
        monkeypatch.setenv("AUDITCORE_STORE", between.url)
        yield between
