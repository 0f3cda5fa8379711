"""The server as a process: its ports, folder and metrics, and how it starts and stops."""

import contextlib
import http.client
import itertools
import json
import re
import signal
import subprocess

import pytest

from harness import (BERTH, clean_environment, container, definition, require_program,
                     require_root, require_tool, wait_for)
from harness.wire import call, run_tasks

SERVICE = "berth.v1.ControlPlane"
BAD_INPUT = 2


@pytest.fixture
def grpcurl(server):
    """grpcurl(WORD..., request={}) runs with no proto files, and returns the CompletedProcess."""
    program = require_tool("grpcurl")

    def run(*words, request=None):
        data = [] if request is None else ["-d", json.dumps(request)]
        return subprocess.run([program, "-plaintext", *data, server.grpc_address, *words],
                              env=clean_environment(), capture_output=True, text=True, timeout=60)
    return run


# gRPC, through reflection alone

def test_grpcurl_lists_and_describes_the_api(grpcurl):
    assert {SERVICE, "grpc.health.v1.Health"} <= set(grpcurl("list").stdout.split())
    assert f"{SERVICE}.RunTask" in grpcurl("list", SERVICE).stdout.split()
    assert "returns ( stream " in grpcurl("describe", f"{SERVICE}.WatchEvents").stdout
    assert "string client_token" in grpcurl("describe", "berth.v1.RunTaskRequest").stdout


def test_grpcurl_checks_and_watches_health(grpcurl, server, spawn):
    for service in ("", SERVICE):
        result = grpcurl("grpc.health.v1.Health/Check", request={"service": service})
        assert json.loads(result.stdout) == {"status": "SERVING"}, result.stderr
    assert "NotFound" in grpcurl("grpc.health.v1.Health/Check", request={"service": "x"}).stderr
    watcher = spawn(require_tool("grpcurl"), "-plaintext", server.grpc_address,
                    "grpc.health.v1.Health/Watch")
    wait_for(lambda: '"SERVING"' in watcher.output(), "the first status")
    assert watcher.running
    assert server.stop() == 0
    assert watcher.wait() != 0


def test_grpcurl_registers_and_runs_a_task(grpcurl, berth, start_fleet):
    start_fleet()
    assert grpcurl(f"{SERVICE}/RegisterTaskDefinition", request=definition()).returncode == 0
    result = grpcurl(f"{SERVICE}/RunTask", request={"taskDefinition": "job"})
    [task] = json.loads(result.stdout)["tasks"]
    running = berth.wait_for_task(task["task_arn"], "RUNNING")
    assert running["containerInstanceArn"] == task["container_instance_arn"]


def test_bad_input_gets_its_status_code_and_changes_nothing(grpcurl, server, berth):
    berth.register(definition())
    commits = server.metrics()["berth_commit_duration_seconds_count"]
    job = {"taskDefinition": "job"}
    for method, request, code, words in [
        ("RunTask", {**job, "count": 10_001}, "InvalidArgument", "count"),
        ("RunTask", {**job, "count": 0}, "InvalidArgument", "count"),
        ("RunTask", {**job, "clientToken": "a b"}, "InvalidArgument", 'clientToken: "a b"'),
        ("RunTask", {**job, "cluster": "nowhere"}, "NotFound", "nowhere"),
        ("RunTask", {"taskDefinition": "unknown"}, "NotFound", "unknown"),
        ("RunTask", job, "FailedPrecondition", "berth agent"),
        ("RegisterTaskDefinition", definition(family="a b"), "InvalidArgument", "family"),
        ("ListTasks", {"nextToken": "rubbish"}, "InvalidArgument", "nextToken"),
        ("WatchEvents", {"cursor": "rubbish"}, "InvalidArgument", "cursor"),
    ]:
        errors = grpcurl(f"{SERVICE}/{method}", request=request).stderr
        assert f"Code: {code}\n" in errors and words in errors, (method, request, errors)
    assert server.metrics()["berth_commit_duration_seconds_count"] == commits


# Refusing to start

def test_a_second_server_on_a_folder_is_refused(server, berth, refused):
    assert "another server is already using" in refused(server.data_dir)
    assert berth.register(definition()) == "job:1"


@pytest.mark.parametrize("port", ["grpc", "http"])
def test_a_second_server_on_a_port_is_refused(server, berth, refused, tmp_path, port):
    address = getattr(server, f"{port}_address")
    assert re.search(f"cannot listen.*{address}", refused(tmp_path / "second", **{port: address}))
    assert berth.register(definition()) == "job:1"


@pytest.mark.parametrize("text, words", [
    ("historyDays: 0", "historyDays"),
    ("histroyDays: 3", "histroyDays"),
    ("subnets: [{id: a, cidr: 10.0.0.0/16}, {id: b, cidr: 10.0.1.0/24}]", "overlaps"),
    ("subnets: [", "line"),
])
def test_a_bad_config_is_refused_before_the_folder_is_made(refused, tmp_path, text, words):
    (tmp_path / "berth.yaml").write_text(text)
    assert words in refused(tmp_path / "data", "--config", tmp_path / "berth.yaml", code=BAD_INPUT)
    assert not (tmp_path / "data").exists()


def test_only_insecure_allows_an_address_beyond_loopback(refused, spawn, tmp_path):
    require_root()
    # In an empty network namespace, so that nothing is exposed even if the check is broken.
    isolated = [require_program("unshare"), "--net", "sh", "-c", 'ip link set lo up && exec "$@"',
                "sh"]
    require_program("ip")
    for port, address in itertools.product(["grpc", "http"], ["0.0.0.0:0", "[::]:0"]):
        log = refused(tmp_path / "data", code=BAD_INPUT, under=isolated, **{port: address})
        assert f"--{port}-addr" in log and "--insecure" in log
    allowed = spawn(*isolated, BERTH, "server", "--data-dir", tmp_path / "data", "--insecure",
                    "--grpc-addr", "0.0.0.0:0", "--http-addr", "0.0.0.0:0")
    allowed.wait_for_log(r"msg=ready grpc=0\.0\.0\.0:\d+ http=0\.0\.0\.0:\d+")


# Stopping

@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_signal_stops_it_cleanly_with_streams_open(
        server, berth, start_fleet, spawn, cleanup, ending):
    start_fleet(count=3)
    task_id = berth.start(definition())
    before = berth.wait_for_task(task_id, "RUNNING")
    watcher = spawn(require_tool("grpcurl"), "-plaintext", server.grpc_address,
                    f"{SERVICE}/WatchEvents")
    wait_for(lambda: "cursor" in watcher.output(), "the watch to begin")
    half_sent = cleanup.enter_context(
        contextlib.closing(http.client.HTTPConnection(server.http_address)))
    half_sent.request("POST", "/", headers={"Content-Length": "100"})

    assert server.stop(ending) == 0
    assert "level=error" not in server.log()
    assert watcher.wait() != 0 and "Code: Unavailable" in watcher.log()
    server.start()
    berth.wait_for_instances(3)
    after = berth.task(task_id)
    assert (after["lastStatus"], after["startedAt"]) == ("RUNNING", before["startedAt"])


def test_more_agents_than_one_queue_takes_are_served_and_let_go(server, berth, start_fleet):
    start_fleet(count=2500, cpu=16, memory=32)
    berth("run", berth.register(definition()), "--count", 2500)
    wait_for(lambda: berth.json("status")["runningTasks"] == 2500, "a task to run on each")
    assert server.stop() == 0


# Monitoring

def test_it_is_healthy_and_ready_as_soon_as_it_says_so(server):
    assert server.get("/healthz") == "ok\n"
    assert server.get("/readyz") == "ready\n"


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 2}])
def test_metrics_follow_the_state(server, berth, start_fleet):
    def series(name, **labels):
        pairs = sorted({"cluster": "default", **labels}.items())
        return f"berth_{name}{{" + ",".join(f'{key}="{value}"' for key, value in pairs) + "}"

    fleet = start_fleet(count=2, cpu=1024, memory=2048)
    berth.register(definition(container(cpu=1024, memory=512)))
    first, _ = run_tasks(server, count=2)
    berth.start("job", "--queue")
    full = series("waiting_tasks", verdict="FULL", cause="CPU")
    server.wait_for_metrics({
        series("instances", state="connected"): 2,
        series("tasks", state="running"): 2,
        series("tasks", state="provisioning"): 1,
        series("resource_used", resource="memory"): 1024,
        series("resource_free", resource="memory"): 3072,
        series("resource_free", resource="cpu"): 0,
        full: 1,
        'berth_requests_total{code="OK",method="RunTask",wire="aws"}': 1,
        'berth_requests_total{code="OK",method="RunTask",wire="grpc"}': 1,
        'berth_request_duration_seconds_count{method="RunTask"}': 2,
        "berth_placement_duration_seconds_count": 2})
    assert server.metrics()[series("oldest_waiting_task_seconds")] > 0

    berth("task", "stop", first)
    server.wait_for_metrics({
        series("tasks", state="running"): 2,
        series("tasks", state="provisioning"): 0,
        series("oldest_waiting_task_seconds"): 0,
        full: None,
        'berth_tasks_stopped_total{code="UserInitiated"}': 1,
        "berth_placement_duration_seconds_count": 3})
    assert server.metrics()["berth_history_bytes"] > 0

    fleet.kill()
    server.wait_for_metrics({
        series("instances", state="connected"): 0,
        series("instances", state="lost"): 2,
        series("unreachable_tasks"): 2})


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 1}])
def test_the_remedy_for_a_lost_task_works_after_its_host_is_rebuilt(berth, start_fleet):
    old = start_fleet(host_id="node")
    task_id = berth.start(definition())
    old.kill()
    wait_for(lambda: berth.json("explain", task_id)["verdict"] == "UNREACHABLE", "its loss")
    start_fleet(host_id="node")
    assert "1 running, 1 of these unreachable" in berth("status").stdout

    berth(*re.search("`berth (.*)`", berth.json("explain", task_id)["remedy"])[1].split())
    assert berth.task(task_id)["lastStatus"] == "STOPPED"
    assert berth.connected_instances() == 1


def test_names_in_requests_never_become_labels(server):
    for operation in ("Invented1", "Invented2"):
        with pytest.raises(AssertionError, match="does not serve"):
            call(server, operation)
    values = server.metrics()
    assert values['berth_requests_total{code="UNIMPLEMENTED",method="unknown",wire="aws"}'] == 2
    assert all(re.match(r"berth_", series) and "Invented" not in series for series in values)
