"""A replica that cannot catch up with the primary of the embedded store does not serve as if it could."""

import signal
import subprocess
import sys

import pytest

from skewless.errors import StoreUnavailable
from skewless.online.ingest.apply import Applier
from skewless.online.stores import heartbeat
from tests.support.driver import clicks
from tests.support.waiting import eventually

PRIMARY = """
import sys, skewless
with skewless.Online(skewless.load(sys.argv[1]), sys.argv[2], clock=lambda: 1000):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(heartbeat, "SILENCE_S", 1.0)


def assert_unavailable(runtime):
    with pytest.raises(StoreUnavailable, match="has stopped applying commits"):
        eventually(lambda: runtime.served() < 0)
    with pytest.raises(StoreUnavailable):
        runtime.ping()


@pytest.mark.slow
def test_replicas_fail_while_the_primary_is_frozen_and_recover_with_it(start, tmp_path, state):
    command = [sys.executable, "-c", PRIMARY, tmp_path / "project", state]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as primary:
        primary.stdout.readline()
        writer, reader = start(), start()
        with writer.state.holding_up_commits(60):  # So that it is not frozen with the lock in hand.
            primary.send_signal(signal.SIGSTOP)
        try:
            assert writer.send(clicks=clicks(1)) == {"clicks": 1}
            assert_unavailable(writer)
            assert_unavailable(reader)
        finally:
            primary.send_signal(signal.SIGCONT)

        assert eventually(reader.served, despite=StoreUnavailable) == 1


def test_a_primary_that_fails_to_apply_commits_is_as_good_as_hung(start, monkeypatch):
    def fail(*_):
        raise StoreUnavailable("the disk is full")

    primary, replica = start(), start()
    with monkeypatch.context() as patch:
        patch.setattr(Applier, "_replay", fail)
        replica.send(clicks=clicks(1))
        assert_unavailable(primary)

    assert eventually(primary.served, despite=StoreUnavailable) == 1
