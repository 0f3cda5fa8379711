"""Private images, their clean-up, and a disk that fills: a real engine and a real registry."""

import json
import signal
import subprocess

import pytest

from harness import IMAGE, DockerHost, container, definition, wait_for, words
from harness.machine import SYSTEM_PATH
from harness.registry import ADDRESS, PASSWORD, USER, Registry
from harness.wire import list_tasks

HELPER = f"""#!/bin/sh
[ "$1 $(cat)" = "get {ADDRESS}" ] || {{ echo "credentials not found in native keychain"; exit 1; }}
password=$(cat "$0.password" 2>/dev/null) || {{ echo "the vault is sealed"; exit 1; }}
echo '{{"Username": "{USER}", "Secret": "'"$password"'"}}'
"""
SHORT_OF_DISK = 'berth_instances_short_of_disk{cluster="default"}'


@pytest.fixture
def host(shared_docker_host):
    return shared_docker_host


@pytest.fixture
def registry(host, tmp_path, cleanup):
    registry = Registry(host, tmp_path / "registry")
    cleanup.callback(registry.kill)
    return registry.start()


@pytest.fixture
def small_host(tmp_path, cleanup):
    """A DockerHost whose engine has a disk of 100 MiB."""
    host = DockerHost(tmp_path)
    cleanup.callback(host.close)
    (host.folder / "data").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", host.folder / "data"],
                   check=True)
    return host.start()


def restart_agent(host, server, *flags, **options):
    if host.agent:
        host.agent.kill()
        wait_for(lambda: server.cli().connected_instances() == 0, "the agent to be missed")
    host.start_agent(server, *flags, **options)


def credentials(berth, name, password):
    """The fields of a container whose repositoryCredentials have this password."""
    berth("secret", "put", name, stdin=json.dumps({"username": USER, "password": password}))
    arn = f"arn:aws:secretsmanager:us-east-1:000000000000:secret:{name}"
    return {"repositoryCredentials": {"credentialsParameter": arn}}


def start(berth, image, **fields):
    return berth.start(definition(container("true", image=image, **fields)))


def outcome(berth, task_id):
    """Why it did not run, or "ran"."""
    [main] = berth.wait_for_task(task_id, "STOPPED")["containers"]
    return "ran" if main.get("exitCode") == 0 else main["reason"]


def run(berth, image, **fields):
    return outcome(berth, start(berth, image, **fields))


def has(host, image):
    return bool(host.docker("image", "inspect", "--format={{.Id}}", image, check=False))


def test_pulls_follow_the_policy(host, registry, server, berth):
    image = registry.push("app")
    login = f"--registry-auth={registry.login}"
    restart_agent(host, server)
    assert "no basic auth credentials" in run(berth, image)
    assert "tried again" not in host.agent.log()

    restart_agent(host, server, login)
    [main] = berth.wait_for_task(start(berth, image), "STOPPED")["containers"]
    assert f"{image}@{main['imageDigest']}" == host.docker(
        "inspect", "--format", "{{index .RepoDigests 0}}", image)
    assert (run(berth, image), registry.pulls_of(image)) == ("ran", 2)
    restart_agent(host, server, login, "--pull=prefer-cached")
    assert (run(berth, image), registry.pulls_of(image)) == ("ran", 2)

    registry.kill()
    restart_agent(host, server, login)
    assert run(berth, image) == "ran"
    restart_agent(host, server, login, "--pull=always", "--pull-attempts=2")
    reason = run(berth, image)
    assert reason.startswith("CannotPullContainerError") and "after 2 attempts" in reason


def test_a_pull_waits_for_a_registry_that_comes_back(host, registry, server, berth):
    image = registry.push("late")
    registry.kill()
    restart_agent(host, server, f"--registry-auth={registry.login}", "--pull-attempts=20")
    task_id = start(berth, image)
    host.agent.wait_for_log("will be tried again")
    registry.start()
    assert outcome(berth, task_id) == "ran"


def test_dockers_own_config_and_its_credential_helpers_are_used(
        host, registry, server, berth, tmp_path):
    image = registry.push("helped")
    helper = tmp_path / "docker-credential-vault"
    helper.write_text(HELPER)
    helper.chmod(0o700)
    (tmp_path / "config.json").write_text(json.dumps(
        {"credsStore": "absent", "credHelpers": {ADDRESS: "vault"}}))
    restart_agent(host, server,
                  env={"DOCKER_CONFIG": tmp_path, "PATH": f"{tmp_path}:{SYSTEM_PATH}"})
    reason = run(berth, image)
    assert "docker-credential-vault failed" in reason and "sealed" not in reason + host.agent.log()
    helper.with_suffix(".password").write_text(PASSWORD)
    assert run(berth, image) == "ran"


def test_only_tasks_with_the_same_credentials_share_a_pull(host, registry, server, berth):
    image = registry.push("shared")
    good, wrong = credentials(berth, "good", PASSWORD), credentials(berth, "wrong", "hunter2")
    restart_agent(host, server)
    registry.send_signal(signal.SIGSTOP)
    tasks = [start(berth, image, **fields) for fields in (good, good, good, wrong, {})]
    wait_for(lambda: all("pullStartedAt" in berth.task(one) for one in tasks), "the pulls to begin")
    registry.send_signal(signal.SIGCONT)

    outcomes = [outcome(berth, one) for one in tasks]
    assert outcomes[:3] == ["ran"] * 3
    assert "unauthorized" in outcomes[3] and "no basic auth credentials" in outcomes[4]
    assert registry.pulls_of(image) == 1
    kept = b"".join(path.read_bytes() for path in host.state_dir.rglob("*") if path.is_file())
    assert b"hunter2" not in kept and "hunter2" not in host.agent.log() + server.log()


def test_a_copy_that_came_by_credentials_is_only_for_those_who_have_them(
        host, registry, server, berth):
    image = registry.push("private")
    good, wrong = credentials(berth, "good", PASSWORD), credentials(berth, "wrong", "hunter2")
    restart_agent(host, server)
    assert run(berth, image, **good) == "ran"
    image_id, digest = host.docker(
        "inspect", "--format", "{{.Id}} {{index .RepoDigests 0}}", image).split()

    restart_agent(host, server, "--pull=prefer-cached", "--pull-attempts=1")
    registry.kill()
    assert run(berth, image, **good) == "ran"
    for name, fields in ((image, {}), (image, wrong), (digest, {}), (image_id, {})):
        assert "came by other repositoryCredentials" in run(berth, name, **fields)

    # Every task may use the host's own login, and so what that has pulled.
    registry.start()
    restart_agent(host, server, f"--registry-auth={registry.login}")
    assert run(berth, image) == "ran"
    assert "unauthorized" in run(berth, image, **wrong)
    registry.kill()
    assert run(berth, image) == "ran"


def test_only_unused_images_that_berth_pulled_are_removed(host, registry, server, berth):
    old, moved, busy, awaited, borrowed, operators = map(
        registry.push, ("old", "moved", "busy", "awaited", "borrowed", "operators"))
    host.docker("--config", registry.login.parent, "pull", operators)
    login = f"--registry-auth={registry.login}"
    restart_agent(host, server, login)
    for task_id in [start(berth, image) for image in (old, moved, borrowed, operators)]:
        assert outcome(berth, task_id) == "ran"
    superseded = host.docker("images", "--quiet", f"{moved}:latest")
    registry.push("moved")
    berth.wait_for_task(berth.start(definition(container(image=moved))), "RUNNING")
    host.docker("create", borrowed, "true")
    waiting = berth.start(definition(
        container(name="first", image=busy, essential=False),
        container(image=awaited, dependsOn=[{"containerName": "first", "condition": "COMPLETE"}])))
    wait_for(lambda: "pullStoppedAt" in berth.task(waiting), "its images")

    restart_agent(host, server, login, "--keep-stopped-tasks=0", "--keep-images=1s")
    wait_for(lambda: not has(host, old) and not has(host, superseded), "old images to go")
    assert all(has(host, image) for image in (moved, busy, awaited, borrowed, operators, IMAGE))
    berth("task", "stop", waiting)
    wait_for(lambda: not has(host, busy) and not has(host, awaited), "the task's images to go")
    assert all(has(host, image) for image in (moved, borrowed, operators, IMAGE))


def test_a_host_that_is_short_of_disk_cleans_up_and_waits_for_room(
        small_host, server, berth, tmp_path, cleanup):
    host, filler = small_host, small_host.folder / "data/filler"
    registry = Registry(host, tmp_path / "registry")
    cleanup.callback(registry.kill)
    unused = registry.start().push("unused", extra_mib=20)
    flags = f"--registry-auth={registry.login}", "--min-free-disk=30"
    restart_agent(host, server, *flags, "--keep-stopped-tasks=0")
    assert run(berth, unused) == "ran"
    wait_for(lambda: not host.containers(), "the container to go")
    restart_agent(host, server, *flags)
    lasting = berth.start(definition(container()))
    stopped = start(berth, IMAGE)
    assert outcome(berth, stopped) == "ran"
    berth.wait_for_task(lasting, "RUNNING")

    def leave(mib):
        free = int(host.run("df", "--output=avail", "-B1", filler.parent).split()[1])
        with open(filler, "ab") as file:
            file.write(bytes(free - (mib << 20)))

    # An image's worth is enough, so work goes on and the stopped task keeps its output.
    leave(25)
    host.agent.wait_for_log("removed an unused image")
    assert not has(host, unused) and run(berth, IMAGE) == "ran"
    assert host.containers_of(stopped) and "short of disk" not in host.agent.log()

    leave(10)
    server.wait_for_metrics({SHORT_OF_DISK: 1})
    wait_for(lambda: not host.containers_of(stopped), "the stopped task's container to go")
    said = f"short of disk, and takes no new tasks: {filler.parent} has "
    assert said in berth.instances()[0]["statusReason"]
    assert said in words(berth("explain", host.name).stdout)
    queued = berth.start(definition(container("true")), "--queue")
    assert f"Free some disk space on {host.name}" in words(berth("explain", queued).stdout)
    restart_agent(host, server, *flags)
    assert berth.task(queued)["lastStatus"] == "PROVISIONING"

    filler.unlink()
    assert outcome(berth, queued) == "ran"
    server.wait_for_metrics({SHORT_OF_DISK: 0})
    assert berth.task(lasting)["lastStatus"] == "RUNNING"


def test_a_daemon_runs_on_until_its_next_image_is_on_the_host(host, registry, server, berth):
    restart_agent(host, server)
    login = credentials(berth, "login", PASSWORD)
    first, second = (
        berth.register(definition(container(image=image, stopTimeout=0, **login), family="logs"))
        for image in (registry.push("logs-1"), registry.push("logs-2")))
    berth("service", "create", "logs", first, "--daemon", "--settle-time=0", "--wait")
    [old] = list_tasks(server)

    registry.send_signal(signal.SIGSTOP)
    berth("service", "deploy", "logs", second)
    wait_for(lambda: "pulled the new images" in berth("explain", "logs").stdout, "the reason")
    assert berth.task(old)["desiredStatus"] == "RUNNING"
    registry.send_signal(signal.SIGCONT)

    wait_for(lambda: berth.task(old)["desiredStatus"] == "STOPPED", "the old copy's turn")
    assert has(host, f"{ADDRESS}/logs-2")
    [new] = wait_for(lambda: list_tasks(server), "the new copy")
    berth.wait_for_task(new, "RUNNING")
