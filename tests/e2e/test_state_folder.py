"""Agents whose state folder is wiped, copied or moved, with real containers."""

import json
import shutil

import pytest

from harness import BERTH, container, definition, wait_for
from harness.machine import require_release
from harness.relay import Relay

CACHED = "--pull=prefer-cached"


@pytest.fixture
def host(shared_docker_host):
    return shared_docker_host


def running(host):
    """When each running container of a task began, by the container's name."""
    return {one["Name"]: one["State"]["StartedAt"] for one in host.containers()
            if one["State"]["Running"]}


def start(berth, *containers, flags=(), **fields):
    task = berth.start(definition(*containers, **fields), *flags)
    berth.wait_for_task(task, "RUNNING")
    return task


def create_service(berth, host, count):
    web = berth.register(definition(container(stopTimeout=0), family="web"))
    berth("service", "create", "web", web, "--count", count)
    wait_for(lambda: len(running(host)) == count, "the service's containers")


def wipe(host):
    host.agent.kill()
    shutil.rmtree(host.state_dir)


def exit_code(berth, task):
    return berth.wait_for_task(task, "STOPPED")["containers"][0]["exitCode"]


def test_a_folder_that_is_deleted_under_its_agent_is_made_again(host, server, berth):
    host.start_agent(server, CACHED)
    start(berth, container(stopTimeout=0))
    before = running(host)
    shutil.rmtree(host.state_dir)
    assert exit_code(berth, berth.start(definition(container("true")))) == 0
    assert running(host) == before
    assert len(berth.instances()) == 1


def test_a_wiped_agent_adopts_its_containers(host, server, berth):
    host.start_agent(server, CACHED)
    create_service(berth, host, 3)
    polite = container("sh", "-c", "trap 'sleep 1; exit 7' TERM; echo up; sleep 600 & wait",
                       stopTimeout=30)
    lasting, stopped, ended = (start(berth, polite) for _ in range(3))
    wipe(host)
    host.docker("stop", f"berth-{ended}-main")
    berth("task", "stop", stopped)
    before = running(host)
    del before[f"/berth-{stopped}-main"]

    host.agent.start().wait_for_log("agent ready")
    assert (exit_code(berth, ended), exit_code(berth, stopped)) == (7, 7)
    assert berth.task(ended)["stopCode"] == "EssentialContainerExited"
    assert running(host) == before and len(berth.instances()) == 1
    assert "takes its instance back" in server.log()
    assert wait_for(lambda: berth("logs", lasting).stdout, "its output") == "up\n"
    metadata = json.loads(host.docker("exec", f"berth-{lasting}-main", "sh", "-c",
                                      "wget -qO- $ECS_CONTAINER_METADATA_URI_V4"))
    assert metadata["Labels"]["berth.task"] == lasting and "berth.owner" not in metadata["Labels"]

    berth("task", "stop", lasting)
    berth("service", "delete", "web", "--force")
    assert exit_code(berth, lasting) == 7
    wait_for(lambda: not running(host), "the service's containers to stop")


def test_a_secured_server_gives_the_instance_back_for_a_token_each_time(host, start_server):
    server = start_server(secured=True)
    berth = server.cli()
    token = {"BERTH_JOIN_TOKEN": berth("token", "create").stdout.strip()}
    host.start_agent(server, CACHED, env=token)
    start(berth)
    before = running(host)

    wipe(host)
    host.agent.env = {"BERTH_CA_FILE": server.ca_file}
    assert host.agent.start().wait() != 0 and "BERTH_JOIN_TOKEN" in host.agent.log()
    host.agent.env = token
    host.agent.start().wait_for_log("agent ready")
    wipe(host)
    host.agent.start().wait_for_log("agent ready")
    assert running(host) == before and len(berth.instances()) == 1


def test_the_last_releases_containers_are_adopted(host, start_server):
    server = start_server(binary=require_release())
    berth = server.cli()
    host.start_agent(server, CACHED, binary=require_release())
    task = start(berth, container("sh", "-c", "trap 'exit 7' TERM; sleep 600 & wait"))
    wipe(host)
    server.binary = BERTH
    server.restart()
    host.agent.command[host.agent.command.index("agent") - 1] = BERTH
    host.agent.start().wait_for_log("agent ready")
    berth("task", "stop", task)
    assert exit_code(berth, task) == 7 and len(berth.instances()) == 1


@pytest.mark.parametrize("noticed_by", ["copy", "server"])
def test_a_copy_on_another_host_joins_as_a_new_instance(noticed_by, host, start_docker_host,
                                                        start_server):
    """The copy notices although the original is away. For a folder of 0.1.0, the server has to."""
    # The short time shortens the heartbeats too, of which the server waits for three.
    binary = BERTH if noticed_by == "copy" else require_release()
    server = start_server({"agentLostSeconds": 12} if noticed_by == "server" else {}, binary=binary)
    berth = server.cli()
    other = start_docker_host()
    host.start_agent(server, CACHED, binary=binary)
    create_service(berth, host, 2)
    wait_for(lambda: berth.instances()[0].get("runningTasksCount") == 2, "the tasks to be RUNNING")
    before = running(host)
    shutil.copytree(host.state_dir, other.state_dir)
    if noticed_by == "copy":
        host.agent.kill()
        wait_for(lambda: berth.connected_instances() == 0, "the original to be away")
    else:
        host.agent.kill()
        server.binary = BERTH
        server.restart()
        host.start_agent(server, CACHED)

    other.start_agent(server, CACHED)
    if noticed_by == "copy":
        host.agent.start()
    berth.wait_for_instances(2, host.agent)
    assert running(host) == before and other.containers() == []
    assert "the state folder is a copy" in other.agent.log()
    assert "not connected" not in host.agent.log()
    [line] = [line for line in server.log().splitlines() if "had a copy of" in line]
    assert host.name in line and other.name in line


def test_agents_that_share_an_engine_keep_their_own_containers(host, server, berth, spawn):
    def start_agent(name):
        agent = spawn(*host.inside(BERTH, "agent", "--server", server.grpc_address, CACHED),
                      "--state-dir", host.folder / name, "--docker-socket", host.socket,
                      "--host-id", host.name, "--metadata-address", "off", name=name)
        agent.wait_for_log("agent ready")
        return agent

    host.relay = Relay(host.namespace, server.grpc_address)
    first = start_agent("first")
    task = start(berth)
    before = running(host)
    shutil.copytree(host.folder / "first", host.folder / "copy")
    assert "the state folder is a copy" in start_agent("copy").log()
    first.kill()
    start_agent("empty")
    shutil.copytree(host.folder / "first", host.folder / "moved")
    start_agent("moved")

    berth.wait_for_instances(3)
    assert [one.get("unknownTasks") for one in berth.instances()] == [None] * 3
    assert running(host) == before
    berth("task", "stop", task)
    assert exit_code(berth, task) == 137
