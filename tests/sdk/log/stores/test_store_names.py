import traceback
from pathlib import Path

import pytest

import auditcore
from auditcore._log.opening import current_log, open_log
from auditcore._model.settings import settings

PASSWORD = "hunter2"


def pay():
    return auditcore.writes("invoice", name="pay")(lambda: "paid")()


@pytest.mark.parametrize(
    "store",
    [
        "host={sockets} user=agents password={password}",
        " password = '{password} x' host = {sockets}\n",
        "host={sockets} user= password={password}",
        '"host={sockets} password={password}"',
        "Host={sockets};Username=agents;Password={password}",
        "host={sockets};password={password}",
        "postgresql:/agents:{password}@/log",
        "jdbc:postgresql:///log?password={password}",
    ],
)
def test_a_connection_string_is_no_file_and_its_password_is_not_shown(store, monkeypatch, tmp_path):
    monkeypatch.setenv("AUDITCORE_STORE", store.format(sockets=tmp_path, password=PASSWORD))
    with pytest.raises(auditcore.AuditError) as raised:
        current_log().store.size()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert not list(Path().iterdir())


def test_pairs_name_a_server():
    auditcore.configure(store=f"host=db port=6432 dbname=log user=agents password={PASSWORD}")
    assert current_log().store.name == "postgresql://agents@db:6432/log"
    assert PASSWORD not in repr(settings())


def test_a_file_that_such_a_string_once_made_is_not_forgotten():
    Path("host=db").touch()
    with pytest.raises(auditcore.InputError, match="also a file"):
        auditcore.configure(store="host=db")


def test_a_path_may_look_like_a_pair(record):
    auditcore.configure(store="./host=web1/log.db")
    record()
    assert open_log("host=web1/log.db").store.size() == 1


@pytest.mark.parametrize("empty", ["", " "])
def test_an_empty_variable_is_not_the_default_store(empty, monkeypatch):
    monkeypatch.setenv("AUDITCORE_STORE", empty)
    with pytest.raises(auditcore.AuditError, match=r"AUDITCORE_STORE.* is empty"):
        pay()
    assert not list(Path().iterdir())
    auditcore.configure(store="named.db")
    assert pay() == "paid"
