"""GPUs, with a stand-in for NVIDIA's driver and a real engine."""

import contextlib
import ctypes.util
import os

import pytest

from harness import DockerHost, container, definition, wait_for
from harness.gpus import build_stand_in_nvml, install_toolkit
from harness.machine import SYSTEM_PATH

NVIDIA_SMI = """#!/bin/sh
for n in 0 1; do
  if [ -e "$STAND_IN_DIR/lost-$n" ]; then
    echo "Unable to determine the device handle for GPU0000:0$n:00.0: Unknown Error"
  else
    echo "GPU-$n, Tesla T4, 15360, [N/A]"
  fi
done
"""


@pytest.fixture(scope="module")
def library_folder(tmp_path_factory):
    return build_stand_in_nvml(tmp_path_factory.mktemp("nvml")).parent


@pytest.fixture(scope="module")
def _module_docker_host(tmp_path_factory):
    with contextlib.closing(DockerHost(tmp_path_factory.mktemp("host"))) as host:
        install_toolkit(host)
        yield host.start()


@pytest.fixture
def host(shared_docker_host, server, library_folder, tmp_path):
    shared_docker_host.start_agent(
        server, env={"LD_LIBRARY_PATH": library_folder, "STAND_IN_DIR": tmp_path})
    return shared_docker_host


def needing(gpus, **fields):
    return container("true", resourceRequirements=[{"type": "GPU", "value": gpus}], **fields)


def attributes(berth):
    return {one["name"]: one.get("value") for one in berth.instances()[0]["attributes"]}


def faults(berth):
    return {gpu["id"]: gpu["fault"] for gpu in berth.instances()[0]["gpus"] if gpu.get("fault")}


def raise_xid(folder, device, code):
    (folder / "xid").write_text(f"{device} {code}\n")
    wait_for(lambda: not (folder / "xid").exists(), "the agent to take the event")


def test_devices_are_registered_with_their_model_and_memory(host, berth):
    assert [(gpu["id"], gpu["memoryMib"]) for gpu in berth.instances()[0]["gpus"]] == [
        (f"GPU-{n}", 81920) for n in range(4)]
    assert attributes(berth)["berth.gpu-model"] == "NVIDIA A100-SXM4-80GB"
    assert attributes(berth)["berth.gpu-memory-mib"] == "81920"


@pytest.mark.parametrize("amount, devices", [("2", 2), ("0.25", 1)])
def test_the_engine_is_asked_for_exactly_the_assigned_devices(host, berth, amount, devices):
    task_id = berth.start(definition(needing(amount)))
    assigned = berth.wait_for_task(task_id, "STOPPED")["containers"][0]["gpuIds"]
    created = host.containers_of(task_id)["main"]
    [request] = created["HostConfig"]["DeviceRequests"]
    assert len(assigned) == devices
    assert (request["Driver"], request["DeviceIDs"]) == ("nvidia", assigned)
    assert f"NVIDIA_VISIBLE_DEVICES={','.join(assigned)}" in created["Config"]["Env"]


def test_a_container_that_asked_for_none_cannot_help_itself(host, berth):
    host.docker("create", "--name", "seed", container()["image"])
    host.docker("commit", "--change", "ENV NVIDIA_VISIBLE_DEVICES=all", "seed", "berth-test/cuda")
    own = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "0"}]
    for environment in ([], own):
        name = berth.register(definition(
            container("env", image="berth-test/cuda", environment=environment)))
        variables = berth("run", name, "--wait").stdout.split()
        assert [one for one in variables if "NVIDIA" in one] == ["NVIDIA_VISIBLE_DEVICES=void"]


def test_a_failed_device_is_out_of_service_until_it_is_cleared(host, berth, tmp_path):
    raise_xid(tmp_path, 0, 13)
    raise_xid(tmp_path, 1, 79)
    assert wait_for(lambda: faults(berth), "a fault") == {
        "GPU-1": "Xid 79: the GPU has fallen off the bus"}
    host.agent.restart()
    host.agent.wait_for_log("agent ready")
    berth("run", berth.register(definition(needing("4"))), code=5)
    task = berth.task(berth.start(definition(needing("3"))))
    assert sorted(task["containers"][0]["gpuIds"]) == ["GPU-0", "GPU-2", "GPU-3"]

    berth("instance", "clear-gpu", host.name, "GPU-1")
    (tmp_path / "lost-3").touch()
    assert list(wait_for(lambda: faults(berth), "another fault")) == ["GPU-3"]
    assert "GPU is lost" in faults(berth)["GPU-3"]


def test_an_xid_that_may_be_harmless_counts_if_the_driver_asks_for_a_reset(host, berth, tmp_path):
    raise_xid(tmp_path, 0, 145)
    (tmp_path / "reset-1").touch()
    raise_xid(tmp_path, 1, 154)
    raise_xid(tmp_path, 2, 158)
    wait_for(lambda: len(faults(berth)) == 2, "two faults")
    assert faults(berth) == {"GPU-1": "Xid 154: the driver says that the GPU needs a reset",
                             "GPU-2": "Xid 158: fatal timeout"}
    assert "gpu=GPU-0 xid=145" in host.agent.log()


def test_only_gpus_that_a_task_could_use_are_offered(
        start_docker_host, server, berth, library_folder, tmp_path):
    (tmp_path / "mig-0").touch()
    (tmp_path / "unified-1").touch()
    host = start_docker_host()
    install_toolkit(host)
    host.start_agent(server, env={"LD_LIBRARY_PATH": library_folder, "STAND_IN_DIR": tmp_path})
    assert "restart Docker" in berth("instance", "describe", host.name).stdout
    assert len(faults(berth)) == 4 and host.containers() == []
    berth("run", berth.register(definition(needing("1"))), code=5)

    host.stop_engine()
    host.start_engine()
    wait_for(lambda: list(faults(berth)) == ["GPU-0"], "the others to be offered")
    assert "MIG mode" in faults(berth)["GPU-0"]
    assert berth.instances()[0]["gpus"][1]["memoryMib"] == (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20)
    berth("run", berth.register(definition(needing("3"))), "--wait")


def test_nvidia_smi_serves_without_the_library(shared_docker_host, server, berth, tmp_path):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("this machine has NVIDIA's library, which the agent would prefer")
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    shared_docker_host.start_agent(
        server, env={"PATH": f"{tmp_path}:{SYSTEM_PATH}", "STAND_IN_DIR": tmp_path})
    assert attributes(berth)["berth.gpu-model"] == "Tesla T4"
    (tmp_path / "lost-1").touch()
    assert list(wait_for(lambda: faults(berth), "a fault")) == ["GPU-1"]
