"""The task metadata endpoint, as containers on a real engine see it."""

import json
import resource
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import IMAGE, container, definition, wait_for
from harness.relay import socket_in

VARIABLE = "ECS_CONTAINER_METADATA_URI_V4"


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server, "--zone=north")
    return shared_docker_host


def running(berth, *containers, flags=(), **fields):
    task_id = berth.start(definition(*containers, **fields), *flags)
    berth.wait_for_task(task_id, "RUNNING")
    return task_id


def ask(host, task_id, page="", name="main"):
    """A page, as read from inside a container."""
    return json.loads(host.docker("exec", f"berth-{task_id}-{name}", "sh", "-c",
                                  f'wget -qO- "${VARIABLE}{page}"'))


def uri_of(host, task_id):
    variables = host.containers_of(task_id)["main"]["Config"]["Env"]
    return dict(one.split("=", 1) for one in variables).get(VARIABLE)


def status_of(host, url, *flags):
    return int(host.run("curl", "--silent", "--output", "/dev/null", "--write-out", "%{http_code}",
                        *flags, url))


@pytest.mark.parametrize("mode", ["bridge", "host", "awsvpc"])
def test_a_task_reads_what_the_api_says_of_it(host, berth, mode):
    check = {"command": ["CMD", "echo", "fine"], "interval": 5}
    logging = {"logDriver": "awslogs", "options": {"awslogs-group": "web"}}
    task_id = running(
        berth, container(portMappings=[{"containerPort": 8080}], dockerLabels={"team": 'a"b'},
                         healthCheck=check, logConfiguration=logging),
        container(name="sidecar"), container("sh", "-c", "exit 3", name="setup", essential=False),
        networkMode=mode, cpu="256", memory="128",
        flags=["--subnet", "subnet-a"] if mode == "awsvpc" else [])
    wait_for(lambda: "exitCode" in berth.task(task_id)["containers"][2], "the setup to end")
    described, engines = berth.task(task_id), host.containers_of(task_id)

    task = ask(host, task_id, "/task", name="sidecar")
    main, sidecar, setup = task.pop("Containers")
    assert task.pop("PullStartedAt") <= task.pop("PullStoppedAt")
    assert task == {
        "Cluster": "default", "TaskARN": described["taskArn"], "Family": "job", "Revision": "1",
        "DesiredStatus": "RUNNING", "KnownStatus": "RUNNING", "LaunchType": "EC2",
        "Limits": {"CPU": 0.25, "Memory": 128}, "AvailabilityZone": "north"}
    assert ask(host, task_id, name="sidecar") == sidecar
    assert [(one["ContainerARN"], one["DockerId"]) for one in (main, sidecar, setup)] == [
        (one["containerArn"], one["runtimeId"]) for one in described["containers"]]
    assert (setup["KnownStatus"], setup["ExitCode"]) == ("STOPPED", 3)
    assert (main["Image"], main["ImageID"]) == (IMAGE, engines["main"]["Image"])
    assert (main["Limits"], main["StartedAt"]) == (
        {"CPU": 16, "Memory": 32}, engines["main"]["State"]["StartedAt"])
    assert main["Labels"]["team"] == 'a"b'
    assert main["Labels"]["com.amazonaws.ecs.task-arn"] == described["taskArn"]
    assert (main["LogDriver"], main["LogOptions"]) == ("awslogs", logging["options"])
    assert main["Ports"][0]["ContainerPort"] == 8080
    assert "Health" in main and "Health" not in sidecar

    [network] = main["Networks"]
    assert network["NetworkMode"] == mode
    if mode != "host":
        shown = host.docker("exec", main["DockerId"], "ip", "address", "show", "eth0")
        assert f"inet {network['IPv4Addresses'][0]}/" in shown

    stats = ask(host, task_id, "/task/stats")
    assert stats.keys() == {one["DockerId"] for one in (main, sidecar, setup)}
    assert stats[setup["DockerId"]] == {}
    own = stats[main["DockerId"]]
    assert own["memory_stats"]["limit"] == 32 << 20
    assert own["cpu_stats"]["system_cpu_usage"] > own["precpu_stats"]["system_cpu_usage"] > 0
    if mode == "host":
        assert "network_rate_stats" not in own
    else:
        assert own["networks"]["eth0"]["tx_bytes"] > 0
        assert own["network_rate_stats"].keys() == {"rx_bytes_per_sec", "tx_bytes_per_sec"}


def test_it_answers_at_once_and_outlives_the_agent_and_the_server(host, server, berth, ecs):
    berth.register(definition(container("sh", "-c", f"wget -qO /tmp/first ${VARIABLE}; sleep 999")))
    berth("service", "create", "web", "job", "--count", 1)
    [arn] = wait_for(lambda: ecs.list_tasks()["taskArns"], "the service's task")
    task_id = arn.rsplit("/", 1)[1]
    berth.wait_for_task(task_id, "RUNNING")
    first = wait_for(lambda: host.docker("exec", f"berth-{task_id}-main", "cat", "/tmp/first",
                                         check=False), "the container's first request")
    assert json.loads(first)["KnownStatus"] == "RUNNING"
    berth("tag", "add", arn, "team=vision")
    berth("tag", "add", f"instance/{host.name}", "rack=12")
    tagged = ask(host, task_id, "/taskWithTags")
    assert (tagged["TaskTags"], tagged["ContainerInstanceTags"], tagged["ServiceName"]) == (
        {"team": "vision"}, {"rack": "12"}, "web")
    before = ask(host, task_id, "/task")
    assert "TaskTags" not in before and "Errors" not in tagged

    def errors():
        return [one["ErrorField"] for one in ask(host, task_id, "/taskWithTags")["Errors"]]

    host.relay.cut()
    assert errors() == ["ContainerInstanceTags", "TaskTags"]
    server.kill()
    host.agent.restart().wait_for_log("serving task metadata")
    assert ask(host, task_id, "/task") == before
    assert errors() == ["ContainerInstanceTags", "TaskTags"]
    assert ask(host, task_id, "/stats")["id"] == before["Containers"][0]["DockerId"]


def test_a_path_opens_one_task_for_as_long_as_that_runs(host, berth):
    mine, other = running(berth), running(berth)
    uri = uri_of(host, mine)
    assert uri.startswith("http://" + host.docker(
        "inspect", "--format={{.NetworkSettings.Gateway}}", f"berth-{mine}-main") + ":51679/v4/")
    assert status_of(host, uri + "/task") == 200
    for url in (uri.replace(mine, other), uri[:-1], uri.rsplit("-", 1)[0], uri + "/credentials"):
        assert status_of(host, url) == 404
    assert status_of(host, uri, "--request", "POST") == 405
    assert status_of(host, uri, "--header", "X-Filling: " + "x" * 9000) == 431

    # Statistics take a second, so these are all open together.
    burst = ["curl", "--silent", "--parallel", "--parallel-immediate", "--write-out",
             "%{http_code}\n", *["--output", "/dev/null", uri + "/stats"] * 30]
    with ThreadPoolExecutor() as threads:
        codes = threads.submit(host.run, *burst)
        assert ask(host, other)["DockerName"] == f"berth-{other}-main"
    assert set(codes.result().split()) == {"200", "429"}
    assert status_of(host, uri) == 200

    berth("task", "stop", mine)
    berth.wait_for_task(mine, "STOPPED")
    assert status_of(host, uri) == 404


def test_one_client_cannot_take_every_connection(host, berth, cleanup):
    task_id = running(berth)
    uri = urllib.parse.urlsplit(uri_of(host, task_id))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for _ in range(1024):
        cleanup.enter_context(socket_in(host.namespace)).connect((uri.hostname, uri.port))
    assert status_of(host, uri.geturl()) == 429
    assert ask(host, task_id)["Name"] == "main"


def test_the_address_can_be_chosen_or_turned_off(shared_docker_host, server, berth):
    host = shared_docker_host
    host.run("ip", "address", "replace", "10.99.0.1/32", "dev", "lo")
    host.start_agent(server, "--metadata-address=10.99.0.1:8000")
    task_id = running(berth)
    assert uri_of(host, task_id).startswith("http://10.99.0.1:8000/v4/")
    assert ask(host, task_id)["Name"] == "main"
    assert uri_of(host, running(berth, networkMode="none")) is None

    host.agent.kill()
    host.start_agent(server, "--metadata-address=off")
    assert uri_of(host, running(berth)) is None
