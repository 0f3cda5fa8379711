"""Several servers on etcd 3.4 and 3.5, when it refuses compaction and when it is full."""

import base64
import contextlib
import random
import signal

import pytest

from harness import container, definition, wait_for
from harness.etcd import RootOnlyCompaction, extract_etcd_35
from harness.wire import call, list_tasks

MIB = 1 << 20


@pytest.fixture(scope="module", params=["3.4", "3.5"])
def program(request, tmp_path_factory):
    return extract_etcd_35(tmp_path_factory.mktemp("etcd")) if request.param == "3.5" else None


@pytest.fixture
def etcd(make_etcd, program):
    return make_etcd(program=program, flags=[f"--quota-backend-bytes={16 * MIB}"]).start()


@pytest.fixture
def server(start_peers, etcd):
    return start_peers(3, etcd, leaseSeconds=2)


def fill(etcd):
    """Writes outside Berth's prefix, until etcd raises its alarm."""
    for number in range(400):
        etcd.control("put", f"/other/{number}", "x" * 100_000, check=False)
        if number % 20 == 0 and "NOSPACE" in etcd.control("alarm", "list"):
            return
    pytest.fail("etcd never became full")


def test_every_write_outlasts_a_crash_and_a_handover(server, berth, start_fleet):
    start_fleet()
    tasks = [berth.start(definition())]
    for number in (signal.SIGKILL, signal.SIGTERM):
        server.depose(number)
        berth.wait_for_instances(1)
        tasks.append(berth.start(definition()))
    assert list_tasks(server.leader()) == sorted(tasks)
    server.stop_and_compare()


def test_a_user_that_may_not_compact_keeps_the_lead_and_is_advised(etcd, start_peers, cleanup):
    proxy = cleanup.enter_context(contextlib.closing(RootOnlyCompaction(etcd)))
    peers = start_peers(2, proxy, maxLogMib=1)

    def register(number):
        noise = base64.b64encode(random.Random(number).randbytes(60_000)).decode()
        try:
            return call(peers[1], "RegisterTaskDefinition", **definition(container(noise)))
        except AssertionError as refusal:
            assert "the log in etcd has reached its limit" in str(refusal)
    # This is three times what the log holds.
    for number in range(50):
        made = wait_for(lambda: register(number), "room in the log")
        assert made["taskDefinition"]["revision"] == number + 1
    assert proxy.refusals > 1
    assert len(peers.logged("msg=leading")) == 1
    assert len(peers.logged("--auto-compaction-retention")) == 1


def test_a_full_etcd_leaves_reads_working_and_says_how_to_make_room(server, etcd, berth,
                                                                    start_fleet):
    start_fleet()
    task = berth.start(definition())
    berth.wait_for_task(task, "RUNNING")
    fill(etcd)

    def refusal():
        said = berth("cluster", "create", "more", code=None)
        assert said.returncode != 0
        return "etcdctl alarm disarm" in said.stderr
    wait_for(refusal, "a change to be refused with the remedy")
    server[0].restart()
    for peer in server:
        peer.wait_until_ready()
        assert list_tasks(peer) == [task]
        assert peer.cli().json("status")["runningTasks"] == 1
        assert "NOSPACE" in peer.cli()("task", "stop", task, code=1).stderr
    assert "whether etcd is full" in berth("status").stdout
    assert "NOSPACE" in berth("logs", task, code=4).stderr
    assert not berth.json("endpoints").get("ready")

    etcd.control("del", "--prefix", "/other/")
    etcd.control("compact", "--physical", str(etcd.revision()))
    etcd.control("defrag")
    etcd.control("alarm", "disarm")
    wait_for(lambda: berth("cluster", "create", "more", code=None).returncode == 0, "a change")
    berth.wait_for_instances(1)
    assert berth.task(task)["desiredStatus"] == "RUNNING"
    assert server.logged("instance lost") == []
    server.stop_and_compare()
