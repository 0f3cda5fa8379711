"""Agents and servers of neighbouring versions, and the guard on the protos.

BERTH_OLD_BINARY names the previous release's `berth`. Without it, those tests are skipped.
"""

import shutil
import subprocess

import pytest

from harness import BERTH, ROOT, Server, container, definition, require_tool, wait_for, words
from harness.machine import OLD_BERTH


@pytest.fixture
def old():
    if not OLD_BERTH:
        pytest.skip("set BERTH_OLD_BINARY to the previous release's berth")
    return OLD_BERTH


def fleet(spawn, binary, server):
    berth = server.cli()
    before = berth.connected_instances()
    process = spawn(binary, "fleet", "--count=1", "--cpu=4096", "--memory=8192", env=berth.env)
    berth.wait_for_instances(before + 1, process)
    return process


def runs_and_stops_tasks(berth):
    failing = berth.start(definition(container("false")))
    assert berth.wait_for_task(failing, "STOPPED")["containers"][0]["exitCode"] == 1
    lasting = berth.start(definition())
    berth.wait_for_task(lasting, "RUNNING")
    berth("task", "stop", lasting)
    berth.wait_for_task(lasting, "STOPPED")


def test_a_cluster_is_upgraded_part_by_part_under_a_running_container(
        old, start_docker_host, cleanup, tmp_path):
    server = Server(tmp_path / "server", binary=old)
    cleanup.callback(server.kill)
    berth = server.start().cli()
    host = start_docker_host()
    host.start_agent(server)
    task = berth.start(definition())
    berth.wait_for_task(task, "RUNNING")
    before = host.containers_of(task)["main"]["State"]

    agent_binary = host.agent.command.index(BERTH)
    for server.binary, host.agent.command[agent_binary] in [(old, BERTH), (old, old), (BERTH, old),
                                                            (BERTH, BERTH)]:
        host.agent.kill()
        server.restart()
        berth.wait_for_instances(1, host.agent.start())
        runs_and_stops_tasks(berth)
        assert berth.task(task)["lastStatus"] == "RUNNING"
        assert host.containers_of(task)["main"]["State"] == before
    assert len(berth.instances()) == 1


def test_an_old_agent_gets_no_task_that_it_would_run_wrongly(old, server, berth, spawn):
    fleet(spawn, old, server)
    if "secrets" not in berth.instances()[0].get("missingFeatures", []):
        pytest.skip("the old agent has secrets already")
    berth("secret", "put", "db", stdin="password")
    needy = definition(container(secrets=[{"name": "PASSWORD", "valueFrom": "db"}]))
    task = berth.start(needy, "--queue")
    assert "its agent is too old" in words(berth("explain", task).stdout)
    fleet(spawn, BERTH, server)
    berth.wait_for_task(task, "RUNNING")


def test_a_restore_leaves_an_old_agents_task_running(old, server, berth, spawn, tmp_path):
    fleet(spawn, old, server)
    berth("backup", tmp_path / "copy")
    task = berth.start(definition())
    berth.wait_for_task(task, "RUNNING")
    server.restore(tmp_path / "copy")
    server.wait_for_metrics({"berth_restore_hold": 0})
    [instance] = berth.instances()
    assert [unknown["taskId"] for unknown in instance["unknownTasks"]] == [task]
    berth("instance", "stop-unknown", instance["containerInstanceArn"], "--all")
    wait_for(lambda: not berth.instances()[0].get("unknownTasks"), "it to end")
    runs_and_stops_tasks(berth)


@pytest.mark.parametrize("before, after", [
    ("string stop_reason = 10;", "string stop_reason = 99;"),
    ("int64 placed_at = 12;", "string placed_at = 12;"),
    ("uint64 epoch = 2;", ""),
])
def test_the_lint_script_refuses_a_break_in_the_protos(tmp_path, before, after):
    def check():
        command = [require_tool("buf"), "breaking", "proto", "--against", "proto/baseline.binpb"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    shutil.copytree(ROOT / "proto", tmp_path / "proto")
    assert check().returncode == 0, check().stdout
    records = tmp_path / "proto/berth/store/v1/records.proto"
    records.write_text(records.read_text().replace(before, after, 1))
    result = check()
    assert result.returncode != 0 and "records.proto" in result.stdout
