"""Under more than it can take, the server refuses calls, and keeps its memory and its agents."""

import concurrent.futures
import contextlib
import signal
import socket
import time

import pytest

from harness import BERTH, container, definition, wait_for
from harness.machine import SANITIZED
from harness.wire import RawClient, call, list_tasks


@pytest.fixture
def server(start_server, server_config, disk):
    return start_server(server_config, env=disk.env)


@pytest.fixture
def deaf(server):
    with contextlib.closing(RawClient(server, deaf=True)) as client:
        yield client


def calls_counted(server, method, code):
    return sum(value for series, value in server.metrics().items()
               if series.startswith(f'berth_requests_total{{code="{code}",method="{method}"'))


def assert_memory_below(server, mib):
    print(f"peak memory: {server.peak_memory_mib()} MiB")
    assert SANITIZED or server.peak_memory_mib() < mib


def assert_no_link_was_dropped(server, fleet):
    assert "instance lost" not in server.log()
    assert "not connected" not in fleet.log()


def outlasting_the_agents_time(server):
    """Repeats a loop until an agent that was not heard would have been declared lost."""
    end = time.monotonic() + server.config["agentLostSeconds"] * 1.1
    while time.monotonic() < end:
        yield


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 6}])
def test_a_stalled_disk_gets_calls_refused_and_heartbeats_answered(server, berth, ecs, disk,
                                                                   start_fleet):
    fleet = start_fleet(count=20)
    large = definition(container("x" * 100_000, "y" * 100_000))

    def register():
        try:
            return call(server, "RegisterTaskDefinition", **large)["taskDefinition"]["revision"]
        except AssertionError as refusal:
            assert "ThrottlingException" in str(refusal)
            return None

    with concurrent.futures.ThreadPoolExecutor(400) as pool:
        with disk.stalled():
            # 240 MB, of which all that is taken has to be kept.
            calls = [pool.submit(register) for _ in range(1200)]
            wait_for(lambda: sum(each.done() for each in calls) >= 800, "refusals")
            for _ in outlasting_the_agents_time(server):
                assert server.metrics()["berth_commit_backlog_bytes"] > 0
                time.sleep(0.2)
            with pytest.raises(ecs.exceptions.ClientError, match="overloaded") as refusal:
                ecs.list_clusters()
            assert refusal.value.response["ResponseMetadata"]["HTTPStatusCode"] == 429
            assert not any(each.result() for each in calls if each.done())
            assert_memory_below(server, 250)
    revisions = sorted(filter(None, (each.result() for each in calls)))

    assert revisions == list(range(1, len(revisions) + 1))
    assert berth.register(definition()) == f"job:{len(revisions) + 1}"
    assert berth.connected_instances() == 20
    assert_no_link_was_dropped(server, fleet)


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 12}])
def test_a_flood_of_calls_is_refused_in_part_and_heartbeats_get_through(server, berth, start_fleet,
                                                                        cleanup):
    fleet = start_fleet(count=20, cpu=1 << 14, memory=1 << 15)
    berth("run", berth.register(definition()), "--count", 1500)
    berth("run", berth.register(definition(family="other")), "--count", 1500, "--started-by", "me")
    # Each goes through half of the tasks for a family and a startedBy that none has both of.
    search = b"\x1a\x03job\x22\x02me"
    clients = [cleanup.enter_context(contextlib.closing(RawClient(server, deaf=False)))
               for _ in range(6)]

    def flood():
        for client in clients:
            client.call("ListTasks", search, times=client.room())
        return calls_counted(server, "ListTasks", "RESOURCE_EXHAUSTED")
    wait_for(flood, "refusals")
    for _ in outlasting_the_agents_time(server):
        flood()
        time.sleep(0.1)
    assert calls_counted(server, "ListTasks", "OK") > 0
    assert_memory_below(server, 600)

    wait_for(lambda: berth("status", code=None).returncode == 0, "the flood to ebb")
    assert berth.connected_instances() == 20
    assert_no_link_was_dropped(server, fleet)


def test_replies_that_are_never_read_do_not_pile_up(server, berth, deaf):
    berth.register(definition(container("x" * 100_000, "y" * 100_000)))
    # 1 GB of replies, unless the server hangs up.
    with pytest.raises(ConnectionError):
        for made in range(100, 5001, 100):
            deaf.call("DescribeTaskDefinition", b"\x0a\x03job", times=100)
            wait_for(lambda: deaf.nudge()
                     or calls_counted(server, "DescribeTaskDefinition", "OK") == made, "the calls")
    assert_memory_below(server, 300)
    assert berth.register(definition()) == "job:2"


def test_a_watcher_that_never_reads_holds_up_neither_others_nor_a_stop(server, berth, start_fleet,
                                                                       deaf, spawn):
    start_fleet(count=20, cpu=1 << 14, memory=1 << 15)
    deaf.call("WatchEvents", times=20)
    watcher = spawn(BERTH, "--output", "json", "events", env=berth.env)
    wait_for(lambda: berth.start(definition()) and watcher.output(), "the watch to begin")
    # Each task's events repeat its overrides: 400 MB for the deaf watchers.
    padding = f"PADDING={'x' * 10_000}"
    last = berth("run", "job", "--count", 1000, "--env", padding).stdout.split()[-1]
    wait_for(lambda: last in watcher.output(), "the other watcher to be told")
    assert deaf.stuck_bytes() > 0
    assert_memory_below(server, 250)

    server.send_signal(signal.SIGTERM)
    assert server.wait(timeout=10) == 0


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 4}])
def test_a_frozen_server_does_not_blame_its_agents(server, berth, start_fleet):
    fleet = start_fleet(count=20)
    server.send_signal(signal.SIGSTOP)
    fleet.wait_for_log("missed three heartbeats")
    time.sleep(2)  # The fault's length: with the missed heartbeats, more than an agent is given.
    server.send_signal(signal.SIGCONT)
    server.wait_for_log("the server was held up")
    berth.wait_for_instances(20)
    assert "instance lost" not in server.log()

    fleet.kill()
    server.wait_for_log("instance lost")


def test_calls_are_served_while_10000_agents_reconnect_at_once(server, berth, start_fleet):
    start_fleet(count=10_000, cpu=16, memory=32)
    tasks = berth("run", berth.register(definition()), "--count", 10_000).stdout.split()
    wait_for(lambda: berth.json("status")["runningTasks"] == 10_000, "a task to run on each")

    server.restart()
    began, waits = time.monotonic(), []

    def all_are_back():
        asked = time.monotonic()
        status = berth.json("status")
        waits.append(time.monotonic() - asked)
        return status["connectedInstances"] == 10_000
    wait_for(all_are_back, "every agent")
    print(f"back in {time.monotonic() - began:.1f} s; the slowest call took {max(waits):.2f} s")
    assert list_tasks(server) == sorted(tasks)
    assert berth.json("status")["runningTasks"] == 10_000
    assert "instance lost" not in server.log()


def test_more_connections_than_open_files_do_not_stop_the_server(start_server):
    server = start_server()
    server.under = ["prlimit", "--nofile=256:256"]
    server.restart()
    ecs = server.boto3_client()
    host, port = server.grpc_address.rsplit(":", 1)
    with contextlib.ExitStack() as connections:
        for _ in range(400):
            connections.enter_context(socket.create_connection((host, int(port))))
        server.wait_for_log("too few open files are left")
        # These fill the store's write buffer, so it must open new files.
        large = container(environment=[{"name": "A", "value": "x" * 100_000}])
        for _ in range(200):
            ecs.register_task_definition(**definition(large))
        assert server.metrics()["berth_turn_duration_seconds_count"] > 0
    wait_for(lambda: server.cli()("status", code=None).returncode == 0, "the port to serve again")


def test_a_list_of_several_pages_is_one_table_or_one_document(berth, start_fleet):
    start_fleet(count=10, cpu=1_000_000, memory=1_000_000)
    berth("run", berth.register(definition()), "--count", "2500")
    listed = berth.json("task", "list")
    assert len({task["taskArn"] for task in listed["tasks"]}) == len(listed["tasks"]) == 2500
    lines = berth("task", "list").stdout.splitlines()
    assert len(lines) == 2501 and {len(line.split()) for line in lines} == {6}
