"""Upgrades from the last release, and the guard on the protos.

scripts/test builds the release's `berth`. BERTH_OLD_BINARY names another one to use in its place.
"""

import shutil
import subprocess

import pytest

from harness import BERTH, ROOT, clean_environment, container, definition, require_tool, wait_for
from harness.machine import require_release
from harness.released_cluster import ReleasedCluster


@pytest.fixture
def old():
    return require_release()


@pytest.fixture
def released(old, start_server, shared_docker_host, spawn):
    server = start_server(ReleasedCluster.CONFIG, secured=True, binary=old)
    return ReleasedCluster(server, shared_docker_host, spawn)


def fleet(spawn, server):
    berth = server.cli()
    before = berth.connected_instances()
    process = spawn(BERTH, "fleet", "--count=1", "--cpu=4096", "--memory=8192", env=berth.env)
    berth.wait_for_instances(before + 1, process)
    return process


def runs_and_stops_tasks(berth):
    failing = berth.start(definition(container("false")))
    assert berth.wait_for_task(failing, "STOPPED")["containers"][0]["exitCode"] == 1
    lasting = berth.start(definition())
    berth.wait_for_task(lasting, "RUNNING")
    berth("task", "stop", lasting)
    berth.wait_for_task(lasting, "STOPPED")


@pytest.mark.parametrize("order", ["server agent", "agent server"])
def test_an_upgrade_keeps_all_data_and_restarts_no_container(released, order):
    for part in order.split():
        released.upgrade(part)
        if order.startswith("server") and part == "server":
            continue
        released.check_that_all_is_kept()
        released.check_that_new_work_runs()
    released.check_that_old_work_ends()


def test_a_service_that_named_a_group_and_an_arn_still_replaces_its_tasks(
        old, start_server, shared_docker_host):
    host, server = shared_docker_host, start_server(binary=old)
    host.start_agent(server, "--pull=prefer-cached", binary=old)
    berth = server.cli(binary=old)
    berth("secret", "put", "shop/db", stdin="the password")
    arn = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop/db-AbC123"
    berth.register(definition(container("sh", "-c", "echo $KEY; exec sleep 600", stopTimeout=0,
                                        secrets=[{"name": "KEY", "valueFrom": arn}]),
                              networkMode="awsvpc"))
    server.boto3_client().create_service(
        serviceName="api", taskDefinition="job", desiredCount=1, networkConfiguration={
            "awsvpcConfiguration": {"subnets": ["subnet-1"], "securityGroups": ["sg-0123"]}})

    def running():
        tasks = server.boto3_client().list_tasks(serviceName="api")["taskArns"]
        return [task for task in tasks if berth.task(task)["lastStatus"] == "RUNNING"]
    [before] = wait_for(running, "the task")
    server.binary = BERTH
    server.restart()
    host.agent.kill()
    host.start_agent(server, "--pull=prefer-cached")
    berth = server.cli()
    assert "pl-not-other-clusters" in berth("security-group", "describe", "sg-0123").stdout
    assert "set-exec api on" in berth("exec", before, "--", "true", code=125).stderr
    berth("service", "set-exec", "api", "on")
    berth("exec", before, "--", "true")

    for replace in (("task", "stop", before), ("service", "deploy", "api", "--wait")):
        berth(*replace)
        [before] = wait_for(lambda: [task for task in running() if task != before], "another")
        wait_for(lambda: berth("logs", before).stdout == "the password\n", "its secret")


@pytest.mark.parametrize("upgraded", ["agent", "agent server"])
def test_the_releases_backup_is_restored_during_an_upgrade(released, upgraded, tmp_path):
    server, berth = released.server, released.berth
    berth("backup", tmp_path / "copy")
    unknown = berth.start(definition())
    berth.wait_for_task(unknown, "RUNNING")
    for part in upgraded.split():
        released.upgrade(part)
    server.restore(tmp_path / "copy")
    server.wait_for_metrics({"berth_restore_hold": 0})

    [instance] = berth.instances()
    # Only an inventory says what a task holds.
    assert [(task["taskId"], task["cpu"]) for task in instance["unknownTasks"]] == [(unknown, 16)]
    assert released.host.containers_of(unknown)["main"]["State"]["Running"]
    berth("instance", "stop-unknown", instance["containerInstanceArn"], "--all")
    wait_for(lambda: not berth.instances()[0].get("unknownTasks"), "it to end")
    if "server" in upgraded:
        released.release_held_work()
    released.check_that_all_is_kept(restored=True)
    released.check_that_new_work_runs()
    released.check_that_old_work_ends()


def test_several_servers_are_upgraded_one_at_a_time(old, start_peers, spawn):
    peers = start_peers(binary=old)
    berth = peers.cli()
    fleet(spawn, peers)
    task = berth.start(definition())
    before = berth.wait_for_task(task, "RUNNING")

    def restart(peer, binary):
        assert peer.stop() == 0
        peer.binary = binary
        peer.start()
        peers.wait_until_ready()
        berth.wait_for_instances(1)
        for member in peers:
            runs_and_stops_tasks(member.cli())
        assert berth.task(task) == before

    # The new servers follow an old leader first, and then a new leader has an old follower.
    last = peers.leader()
    for follower in peers.followers():
        restart(follower, BERTH)
    restart(last, old)
    assert peers.leader() is not last
    restart(last, BERTH)
    peers.stop_and_compare()


def test_an_agent_can_go_back_to_the_release_under_a_running_container(
        old, start_server, shared_docker_host):
    server = start_server(binary=old)
    berth = server.cli()
    host = shared_docker_host
    host.start_agent(server)
    task = berth.start(definition())
    berth.wait_for_task(task, "RUNNING")
    before = host.containers_of(task)["main"]["State"]

    agent_binary = host.agent.command.index(BERTH)
    for server.binary, host.agent.command[agent_binary] in [(old, BERTH), (old, old),
                                                            (BERTH, BERTH)]:
        host.agent.kill()
        server.restart()
        berth.wait_for_instances(1, host.agent.start())
        runs_and_stops_tasks(berth)
        assert berth.task(task)["lastStatus"] == "RUNNING"
        assert host.containers_of(task)["main"]["State"] == before
    assert len(berth.instances()) == 1


@pytest.mark.parametrize("ci, code", [("", 0), ("true", 1)])
def test_a_checkout_without_the_released_commit_says_so_and_fails_only_in_ci(tmp_path, ci, code):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    result = subprocess.run(
        ["bash", "-ec", "source scripts/lib/setup.sh; build_release"], cwd=tmp_path, text=True,
        env=clean_environment(CI=ci, XDG_CACHE_HOME=tmp_path), capture_output=True)
    assert result.returncode == code and "lacks the released commit" in result.stderr


@pytest.mark.parametrize("before, after", [
    ("string stop_reason = 10;", "string stop_reason = 99;"),
    ("int64 placed_at = 12;", "string placed_at = 12;"),
    ("uint64 epoch = 2;", ""),
    ("uint64 epoch = 2;", "reserved 2;"),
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
