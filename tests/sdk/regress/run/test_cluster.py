"""A real Dask scheduler on the loopback address, with no worker."""

from contextlib import closing
from pathlib import Path

import pytest

import auditcore
from auditcore._regress.run import cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture
def empty(monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.05)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=0, processes=False, **options) as made:
        yield made


@pytest.mark.filterwarnings("default::auditcore.AuditWarning")
def test_a_cluster_without_workers_is_refused_before_a_reveal_is_spent(empty, cli):
    Path("suite.yaml").write_text("holdout_fraction: 1\ntasks: [{id: a}]")
    before = set(Path().iterdir())
    run = ["run", "--suite", "suite.yaml", "--agent", "bot:agent", "--split", "all"]
    refused = cli(*run, "--dask", empty.scheduler_address)
    assert (refused.code, set(Path().iterdir())) == (2, before)
    assert f"Start one with `dask worker {empty.scheduler_address}`" in refused.err


def test_repeats_do_not_wait_for_ever_after_the_last_worker_has_left(empty):
    empty.scale(1)
    empty.wait_for_workers(1, timeout=60)
    with closing(cluster.DaskPool(None, None, empty.scheduler_address)) as pool:
        empty.scale(0)
        empty.sync(empty._correct_state)
        with pytest.raises(auditcore.InputError, match="has had no workers"):
            pool.submit(None).result(60)
