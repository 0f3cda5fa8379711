"""What tasks really use: on a real engine with a stand-in for NVIDIA's driver, and in a fleet."""

import contextlib
import json
import re

import pytest

from harness import DockerHost, container, definition, job_definition, wait_for
from harness.cli import rows, words
from harness.gpus import build_stand_in_nvml, install_toolkit
from harness.machine import SYSTEM_PATH

BUSY = "while :; do :; done"
SPIKE = "dd if=/dev/zero of=/dev/null bs=60M count=1"
HOLD = "dd if=/dev/zero bs=24M count=1 2>/dev/null | sleep 600"
FILL_CACHE = "dd if=/dev/zero of=/file bs=1M count=100 conv=fsync"
NVIDIA_SMI = """#!/bin/sh
case "$1" in
  *utilization.gpu*) echo "GPU-0, 35, 1200"; echo "GPU-1, [N/A], [N/A]" ;;
  *) echo "GPU-0, Tesla T4, 15360, [N/A]"; echo "GPU-1, Tesla T4, 15360, [N/A]" ;;
esac
"""


@pytest.fixture(scope="module")
def _module_docker_host(tmp_path_factory):
    with contextlib.closing(DockerHost(tmp_path_factory.mktemp("host"))) as host:
        install_toolkit(host)
        yield host.start()


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server, "--pull=prefer-cached")
    return shared_docker_host


def shell(script, memory=256, **fields):
    return container("sh", "-c", script, memory=memory, stopTimeout=0, **fields)


def wait_for_figures(berth, task, condition):
    def figures():
        return next((row["figures"] for row in berth.json("top")["rows"] if row["id"] == task), {})

    def met():
        now = figures()
        return now if "used" in now and condition(now) else None
    return wait_for(met, lambda: f"other figures than {figures()}")


def test_top_shows_cpu_the_working_set_and_traffic(host, berth):
    busy = berth.start(definition(shell(BUSY, cpu=128), family="busy", cpu="128"))
    holder = berth.start(definition(shell(f"{FILL_CACHE}; {HOLD}"), shell(HOLD, name="side")))
    # Nothing listens there, so the bridge answers each connection with a reset.
    gateway = "$(ip route | awk '/default/ {print $3}')"
    talker = berth.start(definition(shell(f"while sleep 0.2; do nc {gateway} 9; done")))
    on_host = berth.start(definition(container(), networkMode="host"))

    wait_for_figures(berth, busy, lambda it: 80 < it["cpuPercent"] < 110)
    assert wait_for_figures(
        berth, holder, lambda it: it["used"]["memoryMib"] > 48)["used"]["memoryMib"] < 75
    wait_for_figures(berth, talker, lambda it: min(it["sentBytesPerSecond"],
                                                   it["receivedBytesPerSecond"]) > 100)
    assert "sentBytesPerSecond" not in wait_for_figures(berth, on_host, bool)

    first = rows(berth("top", "--sort", "memory").stdout)[0]
    assert holder.startswith(first["ID"]) and re.fullmatch(r"\d\d/512", first["MEMORY"])

    host.agent.kill()
    wait_for(lambda: {row["NOTE"] for row in rows(berth("top").stdout)} == {"not measured"},
             "the samples to go")


def test_a_task_that_is_over_at_once_keeps_its_peak_without_the_file_cache(host, berth):
    spike, writer = (berth.start(definition(shell(script))) for script in (SPIKE, FILL_CACHE))
    used = berth.wait_for_task(spike, "STOPPED")["usage"]
    assert 60 <= used["peakMemoryMib"] < 75 and used["cpuMillis"] > 0
    assert berth.wait_for_task(writer, "STOPPED")["usage"]["peakMemoryMib"] < 30
    assert f"Memory used peak {used['peakMemoryMib']} MiB" in words(
        berth("task", "describe", spike).stdout)


def test_what_a_task_uses_while_its_agent_is_away_counts(host, berth, server):
    task = berth.start(definition(shell(f"until [ -e /go ]; do sleep 0.1; done; {SPIKE}")))
    wait_for_figures(berth, task, bool)
    host.agent.kill()
    main = host.containers_of(task)["main"]["Id"]
    host.docker("exec", "--detach", main, "touch", "/go")
    host.docker("wait", main)
    host.start_agent(server)
    used = berth.wait_for_task(task, "STOPPED")["usage"]
    assert used["peakMemoryMib"] >= 60 and used["meanMemoryMib"] < 30


def test_each_gpu_is_read_from_the_driver(shared_docker_host, server, berth, tmp_path):
    (tmp_path / "busy-2").touch()
    shared_docker_host.start_agent(server, env={
        "LD_LIBRARY_PATH": build_stand_in_nvml(tmp_path).parent, "STAND_IN_DIR": tmp_path})
    gpus = wait_for(lambda: berth.json("top", "hosts")["rows"][0].get("gpus"), "their samples")
    assert [(gpu["percent"], gpu["memoryMib"]) for gpu in gpus] == [
        (0, 0), (0, 0), (90, 30720), (0, 0)]


def test_without_nvml_gpus_are_read_with_nvidia_smi(shared_docker_host, server, berth, tmp_path):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    shared_docker_host.start_agent(server, env={"PATH": f"{tmp_path}:{SYSTEM_PATH}"})
    gpus = wait_for(lambda: berth.json("top", "hosts")["rows"][0].get("gpus"), "their samples")
    assert gpus == [{"id": "GPU-0", "percent": 35, "memoryMib": 1200}]


def test_a_fleet_simulates_use_for_top_metrics_and_attempts(start_fleet, server, berth):
    start_fleet(gpus=2)
    using = [{"name": "BERTH_SIM_CPU_UNITS", "value": "100"},
             {"name": "BERTH_SIM_MEMORY_MIB", "value": "16"}]
    berth.register(definition(container(cpu=200, environment=using), family="web"))
    berth("service", "create", "web", "web", "--count", 2)
    berth("queue", "create", "main")
    berth("job", "definition", "register", "-", stdin=json.dumps(job_definition()))
    job = berth("job", "submit", "work", "--gpus", 1, "--env", "BERTH_SIM_MEMORY_MIB=20",
                "--env", "BERTH_SIM_GPU_MEMORY_MIB=900").stdout.strip()

    [idle] = wait_for(lambda: rows(berth("top", "--idle-gpus").stdout), "an idle GPU")
    assert idle["DEFINITION"].endswith("work:1")
    jobs = berth("top", "jobs")
    [row] = rows(jobs.stdout)
    assert (row["QUEUE"], row["GPUS"], row["NOTE"]) == ("main", "0/1", "1 GPU idle")
    assert "1 GPU is held but idle" in jobs.stderr
    [row] = rows(berth("top", "services").stdout)
    assert (row["SERVICE"], row["CPU"], row["CPU%"], row["MEMORY"]) == (
        "web", "200/400", "50%", "32/64")
    assert rows(berth("top", "hosts").stdout)[0]["CPU"] == "200/1,424/4,096"
    server.wait_for_metrics({
        'berth_service_usage{cluster="default",resource="cpu",service="web"}': 200,
        'berth_service_reservation{cluster="default",resource="cpu",service="web"}': 400,
        'berth_queue_usage{queue="main",resource="gpu_memory"}': 900,
        'berth_queue_idle_gpus{queue="main"}': 1})

    berth("job", "terminate", job)
    wait_for(lambda: "peak 20 MiB, mean 20 MiB mean 0%, peak 900 MiB" in words(
        berth("job", "describe", job).stdout), "the attempt's use")
