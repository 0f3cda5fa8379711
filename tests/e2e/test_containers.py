"""What a task definition does on a real Docker engine."""

import os
import resource

import pytest

from harness import BERTH, IMAGE, container, definition, wait_for
from harness.relay import socket_in
from harness.wire import call


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server, "--pull-attempts=1")
    return shared_docker_host


def shell(script, **fields):
    return container("sh", "-c", script, **fields)


def after(name, condition):
    return [{"containerName": name, "condition": condition}]


def finish(berth, *containers, **fields):
    """Runs a task to its end, and returns its id and its description."""
    task_id = berth.start(definition(*containers, **fields))
    return task_id, berth.wait_for_task(task_id, "STOPPED")


def output_of(berth, *containers, **fields):
    """The lines that the container "main" prints, in a task where it succeeds."""
    task_id, task = finish(berth, *containers, **fields)
    logs = berth("logs", task_id, "--container", "main")
    assert named(task, "main").get("exitCode") == 0, (task, logs)
    return logs.stdout.splitlines()


def named(task, name):
    return next(one for one in task["containers"] if one["name"] == name)


def test_the_host_registers_what_it_has_less_the_reserve(shared_docker_host, server, berth):
    shared_docker_host.start_agent(server, "--reserved-cpu=100", "--reserved-memory=300",
                                   "--zone=a", "--attribute=rack=12")
    [instance] = berth.instances()
    resources = {one["name"]: one for one in instance["registeredResources"]}
    attributes = {one["name"]: one.get("value") for one in instance["attributes"]}
    memory_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    assert resources["CPU"]["integerValue"] == os.cpu_count() * 1024 - 100
    assert resources["MEMORY"]["integerValue"] == memory_mib - 300
    assert "22" in resources["PORTS"]["stringSetValue"]
    assert {"ecs.os-type": "linux", "ecs.availability-zone": "a",
            "rack": "12"}.items() <= attributes.items()
    assert instance["versionInfo"]["dockerVersion"] == shared_docker_host.docker(
        "version", "--format", "{{.Server.Version}}")


def test_a_task_runs_with_its_overrides_and_gives_its_output_and_exit_code(host, berth):
    name = berth.register(definition(container(
        "false", entryPoint=["sh", "-c"], user="nobody", workingDirectory="/tmp",
        environment=[{"name": "A", "value": "kept"}, {"name": "B", "value": "old"}])))
    result = berth("run", name, "--wait", "--env", "B=$(new) 'x'", "--",
                   'echo "$A $B $(id -un) $PWD"; echo warning >&2; exit 7', code=7)
    assert result.stdout == "kept $(new) 'x' nobody /tmp\n"
    assert "warning\n" in result.stderr

    [engines] = host.containers()
    task = berth.task(engines["Config"]["Labels"]["berth.task"])
    assert task["stoppedReason"] == (
        'Essential container in task exited with code 7, and last printed "warning"')
    assert task["stopCode"] == "EssentialContainerExited"
    assert task["containers"][0]["runtimeId"] == engines["Id"]
    assert task["containers"][0]["imageDigest"] == engines["Image"]


def test_linux_settings_take_effect(host, berth):
    script = """hostname; ulimit -n; cat /proc/sys/net/core/somaxconn
        touch /file 2>/dev/null || echo read-only
        df -m /dev/shm /fast | awk 'NR > 1 {print $2}'
        grep -E 'CapEff|NoNewPrivs' /proc/self/status | cut -f2
        head -c 3 /dev/nothing | wc -c; cat /proc/1/comm
        grep -c -e 'nameserver 192.0.2.53' -e 'search lab.test' /etc/resolv.conf
        awk '/store/ {print $1}' /etc/hosts"""
    assert output_of(berth, shell(
        script, hostname="box", readonlyRootFilesystem=True,
        ulimits=[{"name": "nofile", "softLimit": 123, "hardLimit": 456}],
        systemControls=[{"namespace": "net.core.somaxconn", "value": "77"}],
        dockerSecurityOptions=["no-new-privileges"], dnsServers=["192.0.2.53"],
        dnsSearchDomains=["lab.test"], extraHosts=[{"hostname": "store", "ipAddress": "192.0.2.9"}],
        linuxParameters={
            "sharedMemorySize": 9, "tmpfs": [{"containerPath": "/fast", "size": 5}],
            "capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}, "initProcessEnabled": True,
            "devices": [{"hostPath": "/dev/zero", "containerPath": "/dev/nothing"}]},
    )) == ["box", "123", "77", "read-only", "9", "5", "0000000000000001", "1", "3", "docker-init",
           "2", "192.0.2.9"]


def test_a_container_that_outgrows_its_own_or_its_tasks_memory_is_killed(host, berth):
    hog = container("dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1")
    unlimited = {name: value for name, value in hog.items() if name != "memory"}
    for _, task in (finish(berth, hog), finish(berth, unlimited, memory="32", cpu="512")):
        assert task["containers"][0]["exitCode"] == 137
        assert task["containers"][0]["reason"].startswith("OutOfMemoryError: ")


def test_failures_to_start_carry_the_engines_reason(host, berth):
    odd_logs = container(logConfiguration={"logDriver": "json-file", "options": {"colour": "red"}})
    no_volume = [{"name": "absent", "dockerVolumeConfiguration": {"scope": "shared"}}]
    for (_, task), prefix, words in [
        (finish(berth, container(image="127.0.0.1:1/app")), "CannotPullContainerError", "refused"),
        (finish(berth, container("/no/such")), "CannotStartContainerError", "/no/such"),
        (finish(berth, odd_logs), "CannotCreateContainerError", "colour"),
        (finish(berth, container(), volumes=no_volume), "ResourceInitializationError", "absent"),
    ]:
        assert task["stopCode"] == "TaskFailedToStart"
        assert task["stoppedReason"].startswith(prefix) and words in task["stoppedReason"]
        assert "exitCode" not in task["containers"][0]


def test_ports_are_published_and_links_resolve(host, berth):
    def web(port, **fields):
        return shell(f"echo {port} >/tmp/index.html; exec httpd -f -h /tmp -p {port}",
                     stopTimeout=0, **fields)

    def fetch(port):
        return wait_for(lambda: host.run("curl", "-s", f"127.0.0.1:{port}", check=False), port)

    bridged = berth.start(definition(
        web(80, name="web", portMappings=[{"containerPort": 80, "hostPort": 8080}]),
        web(81, portMappings=[{"containerPortRange": "81-82"}]),
        shell("until wget -qO- site; do sleep 0.1; done", name="client", essential=False,
              links=["web:site"])))
    on_host = berth.start(definition(web(90, portMappings=[{"containerPort": 90}]),
                                     networkMode="host"))
    dynamic = named(berth.wait_for_task(bridged, "RUNNING"), "main")["networkBindings"]
    assert [binding["containerPort"] for binding in dynamic] == [81, 82]
    assert (fetch(8080), fetch(dynamic[0]["hostPort"])) == ("80\n", "81\n")
    assert berth("logs", "-f", bridged, "--container", "client").stdout == "80\n"
    [binding] = berth.wait_for_task(on_host, "RUNNING")["containers"][0]["networkBindings"]
    assert fetch(binding["hostPort"]) == "90\n"
    interfaces = output_of(berth, container("ip", "-o", "link"), networkMode="none")
    assert not [line for line in interfaces if "eth0" in line]


def test_volumes_are_shared_and_go_or_stay_as_declared(shared_docker_host, server, berth):
    host = shared_docker_host
    host.start_agent(server, "--keep-stopped-tasks=1")
    volumes = [{"name": "scratch"},
               {"name": "folder", "host": {"sourcePath": f"{host.folder}/new"}},
               {"name": "kept",
                "dockerVolumeConfiguration": {"scope": "shared", "autoprovision": True}}]
    mounts = [{"sourceVolume": one["name"], "containerPath": "/" + one["name"]} for one in volumes]
    task_id, _ = finish(
        berth,
        shell("for v in scratch folder kept; do echo $v >/$v/f; done", name="fill",
              essential=False, mountPoints=mounts),
        shell("cat /scratch/f /folder/f /kept/f; touch /scratch/g 2>/dev/null || echo read-only",
              dependsOn=after("fill", "SUCCESS"),
              volumesFrom=[{"sourceContainer": "fill", "readOnly": True}]),
        volumes=volumes)
    assert berth("logs", task_id, "--container", "main").stdout.split() == [
        "scratch", "folder", "kept", "read-only"]

    assert output_of(berth, container("cat", "/kept/f", mountPoints=mounts[2:]),
                     volumes=volumes[2:]) == ["kept"]
    wait_for(lambda: not (host.state_dir / "tasks" / task_id).exists(), "the first task's removal")
    assert host.containers_of(task_id) == {}
    assert host.docker("volume", "ls", "--quiet") == "kept"
    assert (host.folder / "new/f").read_text() == "folder\n"
    assert berth("logs", task_id, "--container", "main").stdout.split() == [
        "scratch", "folder", "kept", "read-only"], "the server's copy"


def test_containers_share_the_namespaces_that_the_task_asks_for(host, berth):
    containers = [shell("echo hello >/dev/shm/f; exec sleep 1000", name="peer"),
                  shell("until [ -s /dev/shm/f ]; do sleep 0.1; done; "
                        "cat /dev/shm/f /proc/1/comm")]
    assert output_of(berth, *containers, pidMode="task", ipcMode="task") == ["hello", "pause"]
    assert host.docker("ps", "--quiet") == ""
    own = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "ipc")]
    assert output_of(berth, shell("readlink /proc/self/ns/pid; readlink /proc/self/ns/ipc"),
                     pidMode="host", ipcMode="host") == own


def test_health_gates_the_start_and_the_stop_goes_in_reverse(host, berth):
    task_id = berth.start(definition(
        shell("touch /tmp/up; trap 'exit 0' TERM; sleep 1000 & wait", name="db",
              healthCheck={"command": ["CMD-SHELL", "test -e /tmp/up"], "interval": 5}),
        container(dependsOn=after("db", "HEALTHY"), stopTimeout=1)))
    assert berth.wait_for_task(task_id, "RUNNING")["healthStatus"] == "HEALTHY"
    berth("task", "stop", task_id)
    task = berth.wait_for_task(task_id, "STOPPED")
    # As the first process, sleep ignores SIGTERM.
    assert (named(task, "db")["exitCode"], named(task, "main")["exitCode"]) == (0, 137)
    states = {name: one["State"] for name, one in host.containers_of(task_id).items()}
    assert states["db"]["Health"]["Log"][0]["ExitCode"] == 0
    assert states["main"]["FinishedAt"] < states["db"]["FinishedAt"]


def test_a_dependency_that_takes_too_long_stops_the_task(host, berth):
    _, task = finish(berth, container(name="init", essential=False, startTimeout=2, stopTimeout=0),
                     container(dependsOn=after("init", "COMPLETE")))
    assert task["stopCode"] == "TaskFailedToStart"
    assert "start timeout of 2s" in task["stoppedReason"]


def test_a_dynamic_port_is_never_one_that_a_starting_container_has_booked(host, berth):
    def host_ports(*containers):
        task = berth.wait_for_task(berth.start(definition(*containers)), "RUNNING")
        return [one["networkBindings"][0]["hostPort"] for one in task["containers"]]

    dynamic = container(portMappings=[{"containerPort": 80}])
    dockers_next = host_ports(dynamic)[0] + 1
    fixed = container(name="late", dependsOn=[{"containerName": "main", "condition": "START"}],
                      portMappings=[{"containerPort": 81, "hostPort": dockers_next}])
    assert host_ports(dynamic, fixed) == [dockers_next + 1, dockers_next]


def test_logs_follow_a_running_task_to_its_end(host, berth, spawn):
    task_id = berth.start(definition(shell(
        "echo first; until [ -e /tmp/go ]; do sleep 0.1; done; seq 199000;"
        "until [ -e /tmp/end ]; do sleep 0.1; done; seq 199001 200000; echo last >&2")))
    name = f"berth-{task_id}-main"
    follower = spawn(BERTH, "logs", "-f", task_id, env=berth.env)
    wait_for(lambda: follower.output() == "first\n", "the first line")
    assert berth("logs", task_id).stdout == "first\n"
    host.docker("exec", name, "touch", "/tmp/go")
    # Docker drops what it has not stored a few seconds after the exit, so the exit waits for it.
    wait_for(lambda: host.docker("logs", "--tail=1", name) == "199000", "Docker to store the bulk")
    host.docker("exec", "--detach", name, "touch", "/tmp/end")
    assert follower.wait() == 0
    assert follower.output().split() == ["first", *map(str, range(1, 200001))]
    assert follower.log() == "last\n"
    tail = berth("logs", task_id, "--tail", 2)
    assert len((tail.stdout + tail.stderr).split()) == 2


def test_logs_come_from_a_terminal_too(host, berth):
    assert output_of(berth, container("tty", pseudoTerminal=True, interactive=True)) == [
        "/dev/pts/0"]


def test_a_registry_that_hangs_holds_up_only_what_cannot_do_without_it(host, berth, cleanup):
    silent = cleanup.enter_context(socket_in(host.namespace))
    silent.bind(("127.0.0.1", 5001))
    silent.listen()
    host.docker("tag", IMAGE, "127.0.0.1:5001/cached")
    stuck = berth.start(definition(container(image="127.0.0.1:5001/new")))
    assert output_of(berth, container("echo", "ran", image="127.0.0.1:5001/cached")) == ["ran"]
    berth("task", "stop", stuck)
    assert berth.wait_for_task(stuck, "STOPPED")["stopCode"] == "UserInitiated"


def test_a_container_gets_as_many_open_files_as_on_ecs(host, berth):
    most = int(output_of(berth, shell("ulimit -Hn"))[0])
    assert int(output_of(berth, shell("ulimit -Sn"))[0]) == min(65_536, most)
    assert most >= min(65_536, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def test_the_reserved_ports_are_the_ones_that_the_agent_is_given(shared_docker_host, server, berth):
    shared_docker_host.start_agent(server, "--pull-attempts=1", "--reserved-ports=8080,53/udp")

    def attempt(port, protocol):
        mapping = {"containerPort": 80, "hostPort": port, "protocol": protocol}
        name = berth.register(definition(container("true", portMappings=[mapping])))
        failures = call(server, "RunTask", taskDefinition=name)["failures"]
        return failures[0]["reason"] if failures else "placed"
    assert [attempt(22, "tcp"), attempt(53, "tcp")] == ["placed"] * 2
    assert [attempt(8080, "tcp"), attempt(53, "udp")] == ["RESOURCE:PORTS"] * 2
    refusal = berth("doctor", "--reserved-ports=22,ssh", code=2).stderr
    assert '--reserved-ports: "ssh" is not a port' in refusal
