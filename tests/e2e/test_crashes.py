"""However the server dies, what it acknowledged is there, once."""

import json
import os
import random
import signal
import time

import pytest

from harness import BERTH, Process, container, definition, wait_for
from harness.ledger import Ledger
from harness.machine import KILL_ROUNDS
from harness.wire import call, list_tasks

SECTOR = 512


@pytest.fixture
def server(start_server, disk):
    return start_server(Ledger.CONFIG, env=disk.env)


@pytest.fixture
def ledger(server, start_fleet):
    start_fleet(**Ledger.FLEET)
    return Ledger(server)


def test_rounds_of_kill_9_under_load_lose_and_repeat_nothing(server, disk, ledger):
    dice = random.Random(1)
    torn = 0
    for number in range(KILL_ROUNDS):
        with ledger.load(writes=dice.randint(20, 100)):
            # The kernel keeps what a killed process wrote: only a power cut shows a missing sync.
            if number % 2:
                torn += disk.cut_power(server, dice)
        if number % 3 == 2:
            # The pause only spreads these kills over the steps of a recovery.
            Process.start(server)
            time.sleep(dice.uniform(0, 0.15))
        server.restart()
        ledger.recover()
    ledger.audit()
    assert ledger.kinds_held == {"gpu", "port", "address"}
    print(f"{KILL_ROUNDS} rounds, {torn} torn logs, {ledger.writes} writes, "
          f"{ledger.retries} repeated calls")


def test_sigterm_under_load_exits_cleanly(server, ledger):
    with ledger.load():
        assert server.stop(signal.SIGTERM) == 0
    server.start()
    ledger.recover()
    ledger.audit()


def cut_short(log, unsynced):
    os.truncate(log, unsynced[len(unsynced) // 2])


def leave_only_zeros(log, unsynced):
    os.truncate(log, unsynced.start)
    os.truncate(log, unsynced.stop)


def leave_zeros_after_a_sector(log, unsynced):
    """A file system can record a file's new size before it has written the data."""
    os.truncate(log, (unsynced.start // SECTOR + 2) * SECTOR)
    os.truncate(log, unsynced.stop)


@pytest.mark.parametrize("tear", [cut_short, leave_only_zeros, leave_zeros_after_a_sector])
def test_a_torn_write_is_dropped_whole_and_was_never_acknowledged(server, berth, disk, spawn,
                                                                  tmp_path, tear):
    berth.register(definition())
    large = definition(container("x" * 8 * SECTOR))
    (tmp_path / "large.json").write_text(json.dumps(large))
    with disk.stalled():
        client = spawn(BERTH, "definition", "register", tmp_path / "large.json", env=berth.env)
        wait_for(lambda: disk.unsynced(server), "the write")
        server.kill()
    assert client.wait() != 0
    [(log, unsynced)] = disk.unsynced(server).items()
    tear(log, unsynced)

    server.start()
    assert berth.register(large) == "job:2"
    server.restart()
    assert berth.register(large) == "job:3"


def test_each_acknowledged_change_is_audited_after_a_kill(server):
    for number in range(10):
        call(server, "CreateCluster", clusterName=f"c{number}")
        server.kill()
        server.start()
    assert [entry["about"]["clusterName"] for entry in server.audit("changes")] == [
        f"c{number}" for number in range(10)]


def test_a_call_for_10000_tasks_is_completed_by_its_retry(server, berth, start_fleet, spawn):
    start_fleet(count=50, cpu=8192, memory=16384)
    berth.register(definition())
    words = ["run", "job", "--count", 10_000, "--client-token", "big"]
    client = spawn(BERTH, *words, env=berth.env)
    # The call takes many commits, so the kill nearly always finds it half done.
    while not (seen := call(server, "ListTasks")["taskArns"]):
        assert client.running, client.log()
    server.kill()
    client.kill()
    server.start()
    survivors = list_tasks(server)
    assert {arn.rsplit("/", 1)[1] for arn in seen} <= set(survivors)

    berth.wait_for_instances(50)
    ids = berth(*words).stdout.split()
    assert len(ids) == 10_000 and set(survivors) <= set(ids)
    server.restart()
    assert berth(*words).stdout.split() == ids
    assert list_tasks(server) == sorted(ids)
