"""What a task may use of a real host: its sizes, storage, capabilities and named volumes."""

import re

import pytest

from harness import container, definition, wait_for

BUSY = "while :; do :; done"
# Holds about 24 MiB.
HOLD = "dd if=/dev/zero bs=24M count=1 2>/dev/null | sleep 600"


@pytest.fixture
def server_config(tmp_path):
    return {"volumes": [{"name": "datasets", "hostPath": str(tmp_path / "datasets"),
                         "readOnly": True, "clusters": ["default"]}]}


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server, "--pull=prefer-cached", "--max-task-processes=40")
    return shared_docker_host


def three(script, **sizes):
    return definition(*(container("sh", "-c", script, name=name, cpu=0, memory=None, stopTimeout=0)
                        for name in "abc"), **sizes)


def output_of(berth, *containers, **fields):
    task = berth.start(definition(*containers, **fields))
    berth.wait_for_task(task, "STOPPED")
    result = berth("logs", task)
    return result.stdout + result.stderr


def test_a_tasks_cpu_caps_its_containers_together(host, berth):
    # `times` gives the CPU time of what the shell has waited for.
    task = berth.start(three(f"sh -c '{BUSY}' & sleep 4; kill $!; wait; times; sleep 600",
                             cpu="128", memory="64"))
    berth.wait_for_task(task, "RUNNING")

    def seconds(name):
        times = wait_for(lambda: re.findall(r"0m([\d.]+)s", berth(
            "logs", task, "--container", name).stdout), "its times")
        return sum(map(float, times[2:]))
    # An eighth of a core is half a second in four, and three such caps would be 1.5.
    assert sum(map(seconds, "abc")) < 1


def test_a_tasks_memory_caps_its_containers_together(host, berth):
    script = f"{HOLD} & while sleep 0.2; do pidof dd >/dev/null || exit 9; done"
    task = berth.wait_for_task(berth.start(three(script, memory="64")), "STOPPED")
    assert any("OutOfMemory" in one.get("reason", "") for one in task["containers"]), task


def test_processes_are_limited(host, berth):
    assert "can't fork" in output_of(
        berth, container("sh", "-c", "for n in $(seq 50); do sleep 5 & done"))


def test_a_task_that_passes_its_ephemeral_storage_is_stopped(host, berth):
    task = berth.start(definition(container("sh", "-c", "fallocate -l 1100M /big; sleep 600"),
                                  ephemeralStorage={"sizeInGiB": 1}))
    assert "EphemeralStorageError" in berth.wait_for_task(task, "STOPPED")["stoppedReason"]


def test_the_holes_of_a_sparse_file_are_not_storage(host, berth):
    task = berth.start(definition(container("sh", "-c", "truncate -s 5G /sparse && sleep 7"),
                                  ephemeralStorage={"sizeInGiB": 1}))
    assert berth.wait_for_task(task, "STOPPED")["containers"][0]["exitCode"] == 0


@pytest.mark.parametrize("added, has_it", [([], False), (["NET_RAW"], True)])
def test_a_container_has_net_raw_only_if_it_asks(host, berth, added, has_it):
    mask = output_of(berth, container("grep", "CapEff", "/proc/self/status",
                                      linuxParameters={"capabilities": {"add": added}})).split()[1]
    assert bool(int(mask, 16) & 1 << 13) == has_it


def test_a_task_waits_for_its_named_volume_and_cannot_write_to_it(host, berth, tmp_path):
    task = berth.start(definition(
        container("sh", "-c", "cat /data/file; touch /data/other",
                  mountPoints=[{"sourceVolume": "v", "containerPath": "/data"}]),
        volumes=[{"name": "v", "efsVolumeConfiguration": {"fileSystemId": "datasets"}}]), "--queue")
    wait_for(lambda: "datasets does not exist" in " ".join(berth("explain", task).stdout.split()),
             "the reason")

    (tmp_path / "ready").mkdir()
    (tmp_path / "ready/file").write_text("the data\n")
    (tmp_path / "ready").rename(tmp_path / "datasets")
    berth.wait_for_task(task, "STOPPED")
    logs = berth("logs", task)
    assert logs.stdout == "the data\n" and "Read-only file system" in logs.stderr
