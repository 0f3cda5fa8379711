"""FireLens and containers' labels on a real Docker engine, with a router of the tests' own."""

import json
import socket
import time

import pytest

from harness import container, definition, job_definition, require_shared, wait_for
from harness.forward import LISTEN, ROUTER_IMAGE, import_router_image, messages_in

SECRET = "MARKER-91d0c3aa"
COUNT = "i=0; while :; do echo $((i += 1)); sleep 0.05; done"
# The message ["direct", 1, {"log": "hello"}], as a program would send it with a Fluent library.
SEND_DIRECTLY = r"printf '\223\246direct\001\201\243log\245hello' | nc $FLUENT_HOST $FLUENT_PORT"


@pytest.fixture
def host(shared_docker_host, tmp_path):
    if not shared_docker_host.docker("images", "--quiet", ROUTER_IMAGE):
        import_router_image(shared_docker_host, tmp_path)
    return shared_docker_host


def join(host, server, *flags):
    host.start_agent(server, "--pull=prefer-cached", *flags)


def router(script=f"exec {LISTEN}", kind="fluentbit", **fields):
    return container("sh", "-c", script, name="router", image=ROUTER_IMAGE,
                     firelensConfiguration={"type": kind}, **fields)


def sender(script, **logs):
    return container("sh", "-c", script, stopTimeout=0,
                     logConfiguration={"logDriver": "awsfirelens", **logs})


def wait_for_messages(berth, task_id, count):
    """Returns all that the router has had, once that is `count` messages or more."""
    def messages():
        return messages_in(berth("logs", task_id, "--container", "router").stdout)
    return wait_for(lambda: len(found := messages()) >= count and found,
                    lambda: f"{count} messages in {messages()}")


def start(berth, *containers, **fields):
    task_id = berth.start(definition(*containers, **fields))
    berth.wait_for_task(task_id, "RUNNING")
    return task_id


@pytest.mark.parametrize("kind, plugin, config_path", [
    ("fluentbit", "Name", "/fluent-bit/etc/fluent-bit.conf"),
    ("fluentd", "@type", "/fluentd/etc/fluent.conf")])
def test_output_reaches_the_router_and_berth_logs(host, server, berth, kind, plugin, config_path):
    join(host, server)
    berth("secret", "put", "token", stdin=SECRET)
    task_id = start(
        berth, router(kind=kind, user="nobody", readonlyRootFilesystem=True),
        sender(f"echo out; echo err >&2; {SEND_DIRECTLY}; sleep 600",
               options={plugin: "http", "log-driver-buffer-limit": "4096"},
               secretOptions=[{"name": "key", "valueFrom": "token"}]))

    messages = wait_for_messages(berth, task_id, 3)
    tag = f"main-firelens-{task_id}"
    assert {(tag, record.get("source"), record["log"]) for tag, _, record in messages} == {
        (tag, "stdout", "out"), (tag, "stderr", "err"), ("direct", None, "hello")}
    assert all(abs(when - time.time()) < 600 for its_tag, when, _ in messages if its_tag == tag)

    def output():
        logs = berth("logs", task_id, "--container", "main")
        return logs.stdout, logs.stderr
    wait_for(lambda: output() == ("out\n", "err\n"), lambda: f"both lines, not {output()}")

    engines = host.containers_of(task_id)
    config = host.docker("exec", engines["router"]["Id"], "cat", config_path)
    assert berth.task(task_id)["taskArn"] in config and host.name in config and "key_1" in config
    assert f"key_1={SECRET}" in engines["router"]["Config"]["Env"]
    assert SECRET not in json.dumps(engines["main"])
    assert not [path for path in host.state_dir.rglob("*")
                if path.is_file() and SECRET.encode() in path.read_bytes()]


def test_in_awsvpc_mode_the_routers_port_is_on_the_tasks_loopback(host, server, berth):
    join(host, server)
    task_id = berth.start(
        definition(router(), sender(f"echo $FLUENT_HOST; {SEND_DIRECTLY}; sleep 600"),
                   networkMode="awsvpc"), "--subnet", "subnet-a")
    berth.wait_for_task(task_id, "RUNNING")
    assert {record["log"] for *_, record in wait_for_messages(berth, task_id, 2)} == {
        "127.0.0.1", "hello"}


def test_a_short_task_waits_for_a_slow_router_which_outlasts_it(host, server, berth):
    join(host, server)
    task_id = berth.start(definition(sender("echo first; sleep 1; echo last >&2; sleep 1; exit 3"),
                                     router(f"sleep 4; exec {LISTEN}"), networkMode="none"))
    task = berth.wait_for_task(task_id, "STOPPED")
    assert [one["exitCode"] for one in task["containers"]] == [3, 0]
    assert 'last printed "last"' in task["stoppedReason"]
    assert [record["log"] for *_, record in wait_for_messages(berth, task_id, 2)] == [
        "first", "last"]


def test_a_burst_just_before_an_exit_is_whole_in_berth_logs(host, server, berth):
    join(host, server)
    task_id = berth.start(definition(sender("seq 20000"), router()))
    berth.wait_for_task(task_id, "STOPPED")
    assert berth("logs", task_id, "--container", "main").stdout.split() == [
        str(number) for number in range(1, 20001)]


def test_routing_outlasts_the_agent_and_its_files_go_with_the_task(host, server, berth):
    join(host, server, "--keep-stopped=1s")
    task_id = start(berth, router(), sender(COUNT))
    host.agent.kill()
    routers_id = host.containers_of(task_id)["router"]["Id"]
    before = len(messages_in(host.docker("logs", routers_id)))
    wait_for(lambda: len(messages_in(host.docker("logs", routers_id))) > before + 10, "more lines")

    join(host, server, "--keep-stopped=1s")
    lines = [record["log"] for *_, record in wait_for_messages(berth, task_id, before + 20)]
    assert lines == [str(number + 1) for number in range(len(lines))]
    assert [path.name for path in (host.state_dir / "firelens").iterdir()] == [task_id]
    berth("task", "stop", task_id)
    wait_for(lambda: not any((host.state_dir / "firelens").iterdir()), "the files to go")


def test_output_finds_a_router_that_has_made_a_new_socket(host, server, berth):
    join(host, server)
    twice = f"{LISTEN} >/dev/null & echo $! >/tmp/first; wait; exec {LISTEN}"
    task_id = start(berth, router(twice), sender(COUNT), networkMode="none")
    host.agent.kill()
    join(host, server)
    host.docker("exec", host.containers_of(task_id)["router"]["Id"],
                "sh", "-c", "kill -KILL $(cat /tmp/first)")
    assert wait_for_messages(berth, task_id, 5)[0][0] == f"main-firelens-{task_id}"


def test_a_router_cannot_send_docker_to_a_socket_of_the_host(host, server, berth, cleanup):
    join(host, server)
    path = host.folder / "bystander.sock"
    bystander = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    bystander.bind(str(path))
    bystander.listen()
    task_id = berth.start(definition(sender("echo hello; sleep 2"),
                                     router(f"ln -s {path} /var/run/fluent.sock", essential=False)))
    task = berth.wait_for_task(task_id, "STOPPED")
    assert [one["exitCode"] for one in task["containers"]] == [0, 0]
    bystander.setblocking(False)
    with pytest.raises(BlockingIOError):
        bystander.accept()


def test_what_a_router_writes_beside_its_socket_is_ephemeral_storage(host, server, berth):
    join(host, server)
    task_id = berth.start(definition(router("fallocate -l 1100M /var/run/buffer; sleep 600"),
                                     ephemeralStorage={"sizeInGiB": 1}))
    assert berth.wait_for_task(task_id, "STOPPED")["stoppedReason"].startswith(
        "EphemeralStorageError")


def test_containers_are_labelled_with_their_service_or_their_job_and_queue(host, server, berth,
                                                                           ecs):
    join(host, server)
    name = berth.register(definition(container(dockerLabels={"berth.job": "forged"}), family="web"))
    ecs.create_service(serviceName="shop", taskDefinition=name, desiredCount=1)
    berth("queue", "create", "main")
    berth("job", "definition", "register", "-", stdin=json.dumps(job_definition()))
    job = berth("job", "submit", "work").stdout.strip()

    wait_for(lambda: len(host.containers()) == 2, "both containers")
    labels = {one["Config"]["Labels"]["berth.service"]: one["Config"]["Labels"]
              for one in host.containers()}
    assert {"com.amazonaws.ecs.cluster": "default", "com.amazonaws.ecs.container-name": "main",
            "com.amazonaws.ecs.task-arn": berth.task(labels["shop"]["berth.task"])["taskArn"],
            "com.amazonaws.ecs.task-definition-family": "web",
            "com.amazonaws.ecs.task-definition-version": "1",
            "berth.job": "", "berth.queue": ""}.items() <= labels["shop"].items()
    assert (labels[""]["berth.job"], labels[""]["berth.queue"]) == (job, "main")


def test_of_the_collected_definitions_only_a_config_in_s3_is_refused(berth):
    paths = [path for path in require_shared("data/definitions").glob("*.json")
             if b"awsfirelens" in path.read_bytes()]
    assert len(paths) > 1
    refused = [(path.name, note["field"]) for path in paths
               for note in berth.json("definition", "register", path).get("notes", [])
               if note["treatment"] == "REFUSED" and "Configuration." in note["field"]]
    assert refused == [("td-fluentd-firelens-bridge.json",
                        "containerDefinitions[0].firelensConfiguration.options")]
