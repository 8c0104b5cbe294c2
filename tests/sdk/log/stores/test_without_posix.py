"""What Windows lacks is hidden from a real process. That is no run on Windows."""

import json
import os
import sys
from types import SimpleNamespace

import auditcore
from auditcore._gate.call import recall
from support.processes import python, start

KILLED = """
    import os, auditcore
    with auditcore.capture("killed"):
        auditcore.writes("x", name="pay")(lambda: os._exit(0))()
"""
HIDDEN = """
    import contextlib, io, json, os, signal, sys
    sys.modules.update(dict.fromkeys(["fcntl", "termios", "resource", "pwd", "grp"]))
    for name in "fork register_at_fork killpg setsid pread pwrite fchmod O_NOFOLLOW".split():
        delattr(os, name)
    del signal.SIGKILL, signal.SIGALRM, signal.SIGHUP
    import auditcore
    from auditcore._cli.app import main

    with auditcore.capture("reader"):
        auditcore.reads("budget", name="read")(lambda: 5)()
    said = {}
    for command in sys.argv[1:]:
        sys.argv = ["auditcore", *command.split()]
        with contextlib.redirect_stdout(io.StringIO()) as out:
            try:
                main()
            except SystemExit as end:
                said[command] = [end.code or 0, out.getvalue()]
    print(json.dumps(said))
"""


def test_a_store_with_an_unfinished_action_is_read_verified_and_exported():
    start(KILLED).communicate()
    working = ["runs", "show", "verify", "rank", "review list", "export --out runs.zip", "verify runs.zip"]
    said = json.loads(python(HIDDEN, *working, "status --format json", "report --out report.html"))

    assert {command: said[command][0] for command in working} == dict.fromkeys(working, 0)
    assert json.loads(said["status --format json"][1])["running_actions"] == 1
    assert "may or may not have taken effect" in said["report --out report.html"][1]
    assert {run.name for run in auditcore.runs()} == {"killed", "reader"}


def test_on_windows_no_signal_is_sent_to_learn_whether_a_process_lives(monkeypatch):
    signals = []
    holder = [recall.this_process()[0], os.getpid() + 1]
    monkeypatch.setattr(os, "kill", lambda *sent: signals.append(sent))
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        assert recall.may_still_run(SimpleNamespace(later=[], call=SimpleNamespace(holder=holder)))
    assert not signals
