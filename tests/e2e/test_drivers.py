"""The server with real exec drivers: machines are launched, fail, are interrupted and go."""

import os
import signal
import socket

import pytest

from harness import attach_provider, container, definition, wait_for

# Each fills a machine of the default shape.
BIG_JOB = definition(container(cpu=1024))


@pytest.fixture
def scaled(groups, start_server):
    """scaled(ENTRY) starts a server whose default provider has that group."""
    def start(entry):
        server = start_server({"instanceGroups": [entry]})
        attach_provider(server.boto3_client(), entry["name"])
        return server, server.cli()
    return start


def wait_for_explanation(berth, task, text):
    wait_for(lambda: text in berth("explain", task).stdout,
             lambda: f"{text!r} in {berth('explain', task).stdout}")


def host_of(berth, task):
    arn = berth.wait_for_task(task, "RUNNING")["containerInstanceArn"]
    [host] = [one for one in berth.instances() if one["containerInstanceArn"] == arn]
    return host


def test_a_real_container_runs_from_zero_and_the_group_returns_to_zero(groups, scaled):
    _, berth = scaled(groups.namespace("real", idleSeconds=1))
    berth.register(definition(container("sh", "-c", "echo from a new machine; exit 7")))

    assert "from a new machine" in berth("run", "job", "--wait", code=7, timeout=120).stdout

    [launch] = groups.calls("real", "launch")
    wait_for(lambda: not groups.machines("real") and not berth.instances(), "an empty group")
    assert [call.id for call in groups.calls("real", "terminate")] == [launch.id]
    wait_for(lambda: not groups.processes(), "the machine's processes to end")


@pytest.mark.parametrize("kind", ["simulated", "namespace"])
def test_a_machine_is_given_every_advertised_server(groups, start_server, cleanup, kind):
    dead = cleanup.enter_context(socket.socket())
    dead.bind(("127.0.0.1", 0))
    server = start_server({"instanceGroups": [getattr(groups, kind)("some")]})
    server.config["advertiseAddress"] = f"127.0.0.1:{dead.getsockname()[1]},{server.grpc_address}"
    attach_provider(server.restart().boto3_client(), "some")
    berth = server.cli()

    berth.wait_for_task(berth.start(BIG_JOB), "RUNNING")
    assert f"--server {server.config['advertiseAddress']} " in berth("token", "create").stderr


def test_a_simulated_machine_is_what_the_server_asked_for(groups, scaled):
    _, berth = scaled(groups.simulated("gpu", instanceType="g4dn.xlarge", zones=["b"]))
    gpu = [{"type": "GPU", "value": "1"}]

    host = host_of(berth, berth.start(definition(container(resourceRequirements=gpu))))

    assert groups.calls("gpu", "launch") == [("launch", host["ec2InstanceId"], "g4dn.xlarge", "b")]
    attributes = {one["name"]: one.get("value") for one in host["attributes"]}
    assert attributes.items() >= {"ecs.instance-type": "g4dn.xlarge", "ecs.availability-zone": "b",
                                  "berth.gpu-model": "NVIDIA T4"}.items()


def test_a_failing_driver_is_quoted_and_tried_again(groups, scaled):
    groups.before("g", "launch", "echo 'the rack has no power' >&2; exit 3")
    _, berth = scaled(groups.simulated("g"))
    task = berth.start(BIG_JOB)
    wait_for_explanation(berth, task, "the rack has no power")

    groups.before("g", "launch", None)

    assert [host_of(berth, task)["ec2InstanceId"]] == groups.machines("g")


def test_a_hung_driver_holds_up_no_other_group_and_no_stop(groups, scaled):
    for verb in ("launch", "list"):
        groups.before("hung", verb, "sleep 600")
    server, berth = scaled(groups.simulated("hung", driverTimeoutSeconds=600))
    stuck = berth.start(BIG_JOB)
    wait_for(lambda: groups.calls("hung", "launch"), "the launch")
    assert server.stop() == 0

    server.config["instanceGroups"].append(groups.simulated("well"))
    attach_provider(server.start().boto3_client(), "well")
    berth.wait_for_task(berth.start(BIG_JOB), "RUNNING")
    assert berth.task(stuck)["lastStatus"] == "PROVISIONING"


def test_a_launch_that_outlasts_its_timeout_is_killed_and_cleaned_up(groups, scaled):
    groups.before("g", "launch", "echo 'waiting for the BMC' >&2; sleep 600")
    _, berth = scaled(groups.simulated("g", driverTimeoutSeconds=2))

    task = berth.start(BIG_JOB)

    wait_for_explanation(berth, task, "driverTimeoutSeconds")
    assert wait_for(lambda: groups.calls("g", "terminate"), "a termination")[0].id == (
        groups.calls("g", "launch")[0].id)


def test_a_machine_that_never_joins_is_terminated_and_replaced(groups, scaled):
    groups.before("g", "launch", 'export BERTH_CLUSTER=misspelt')
    _, berth = scaled(groups.simulated("g", joinTimeoutSeconds=3))
    task = berth.start(BIG_JOB)
    [first] = wait_for(lambda: groups.machines("g"), "a machine")
    wait_for_explanation(berth, task, "never joined")

    groups.before("g", "launch", None)

    host = host_of(berth, task)["ec2InstanceId"]
    assert host != first
    wait_for(lambda: groups.machines("g") == [host], "the first machine to go")


@pytest.mark.parametrize("script, launches", [
    # The launch goes on without the server.
    ('until [[ -e $mine.go ]]; do sleep 0.05; done', 1),
    # It came to nothing, and is made again under the same id.
    ('until [[ -e $mine.go ]]; do sleep 0.05; done; exit 1', 2),
], ids=["finished", "came to nothing"])
def test_a_server_killed_during_a_launch_ends_with_one_machine(groups, scaled, script, launches):
    groups.before("g", "launch", script)
    server, berth = scaled(groups.simulated("g", idleSeconds=1, joinTimeoutSeconds=16))
    task = berth.start(BIG_JOB)
    [launch] = wait_for(lambda: groups.calls("g", "launch"), "the launch")
    wait_for(lambda: len(groups.processes()) > 1, "the launch to be waiting")

    server.kill()
    groups.before("g", "launch", None)
    (groups.folder / "g.go").touch()
    server.start()

    assert host_of(berth, task)["ec2InstanceId"] == launch.id
    assert groups.calls("g", "launch") == [launch] * launches
    berth("task", "stop", task)
    wait_for(lambda: not groups.machines("g"), "an empty group")


def test_machines_outlive_the_server_and_a_broken_listing(groups, scaled):
    server, berth = scaled(groups.simulated("g"))
    task = berth.start(BIG_JOB)
    host = host_of(berth, task)["ec2InstanceId"]
    groups.before("g", "list", "echo 'Error: the inventory is down'; exit")

    assert server.stop() == 0
    server.start().wait_for_log("driver failed.*the inventory is down")

    berth.wait_for_instances(1)
    assert groups.machines("g") == [host]
    assert berth.task(task)["lastStatus"] == "RUNNING"
    assert groups.calls("g", "terminate") == []


def test_an_interrupted_machine_is_replaced_before_its_replica_stops(groups, scaled):
    _, berth = scaled(groups.simulated("g"))
    berth("service", "create", "web", berth.register(BIG_JOB), "--settle-time", 0, "--wait")
    [old] = berth.json("task", "list")["tasks"]
    [machine] = groups.machines("g")

    os.kill(groups.pid_of("g", machine), signal.SIGUSR1)

    stopped = wait_for(lambda: berth.task(old["taskArn"]).get("stoppingAt"), "the replica to stop")
    [new] = [task for task in berth.json("task", "list")["tasks"]
             if task["taskArn"] != old["taskArn"]]
    assert new["startedAt"] <= stopped
    wait_for(lambda: machine not in groups.machines("g"), "the machine to be terminated")
    assert len(groups.calls("g", "launch")) == 2


def test_a_notice_lets_a_real_job_save_its_work_in_time(server, berth, docker_host):
    script = "trap 'echo saved; exit 0' TERM; echo working; while :; do sleep 0.1; done"
    task = berth.start(definition(container("sh", "-c", script, stopTimeout=20)))
    berth.wait_for_task(task, "RUNNING")
    wait_for(lambda: "working" in berth("logs", task).stdout, "the job's trap")

    # The notice has to wait for the server, and to outlive the agent.
    server.kill()
    berth("agent", "interrupt", "--in", "25s", "--state-dir", docker_host.state_dir)
    docker_host.agent.wait_for_log("interruption notice")
    assert docker_host.agent.stop() == 0
    docker_host.agent.start()
    server.start()

    assert berth.wait_for_task(task, "STOPPED")["containers"][0]["exitCode"] == 0
    assert "saved" in berth("logs", task).stdout
    assert berth.instances()[0]["status"] == "DRAINING"


def test_a_notice_that_no_agent_takes_is_an_error_and_is_not_left_behind(berth, tmp_path):
    (tmp_path / "lock").touch()
    for folder in (tmp_path, tmp_path / "missing"):
        refusal = berth("agent", "interrupt", "--state-dir", folder, code=4)
        assert "no agent is running" in refusal.stderr
    assert not (tmp_path / "interruption").exists()
