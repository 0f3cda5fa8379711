"""A real engine that fails every start, and ones that hang."""

import json
import os
import signal
import tempfile
from pathlib import Path

import pytest

from harness import BERTH, job_definition, rows, wait_for, words

SET_ASIDE = 'berth_instances_set_aside{cluster="default"}'


@pytest.fixture
def queue(berth):
    berth("queue", "create", "main")
    berth("job", "definition", "register", "-", stdin=json.dumps(job_definition("true")))


def states(berth):
    return {row["HOST"]: row["STATUS"] for row in rows(berth("instance", "list").stdout)}


def test_a_host_with_a_broken_runtime_fails_no_job_and_is_set_aside(
        server, berth, queue, start_docker_host, shared_docker_host, spawn):
    events = spawn(BERTH, "events", "--kind=instance", "--output=json", env=berth.env)
    shared_docker_host.start_agent(server)
    broken = start_docker_host("--add-runtime=broken=/bin/false", "--default-runtime=broken")
    # Placement packs tightly, so it chooses the smaller host first.
    broken.start_agent(server, "--reserved-memory=1024")
    berth("job", "submit", "work", "--array=16", "--wait")

    assert states(berth) == {broken.name: "SET_ASIDE", shared_docker_host.name: "ACTIVE"}
    for command in ("status",), ("explain", broken.name), ("instance", "describe", broken.name):
        said = words(berth(*command).stdout)
        assert broken.name in said and "failed to start there" in said and "Cannot" in said
    wait_for(lambda: "It is set aside" in events.output(), "the instance's event")
    server.wait_for_metrics({SET_ASIDE: 1})

    berth("instance", "uncordon", broken.name)
    assert states(berth)[broken.name] == "ACTIVE"


def test_a_host_whose_engine_hangs_gets_no_work_after_15_seconds(
        server, berth, queue, shared_docker_host):
    hung = shared_docker_host
    hung.start_agent(server)
    engine = int((hung.folder / "docker.pid").read_text())
    os.kill(engine, signal.SIGSTOP)
    try:
        wait_for(lambda: states(berth)[hung.name] == "SET_ASIDE", "it to be set aside", timeout=15)
        assert f"{hung.name}: its container engine cannot be used" in words(berth("status").stdout)
        job = berth("job", "submit", "work").stdout.strip()
        assert f"Restart the container engine on {hung.name}" in words(berth("explain", job).stdout)
    finally:
        os.kill(engine, signal.SIGCONT)
    wait_for(lambda: berth.json("job", "describe", job)["jobs"][0]["status"] == "SUCCEEDED",
             "the job to succeed")
    assert states(berth)[hung.name] == "ACTIVE"


def test_a_host_whose_containerd_hangs_gets_no_work(
        server, berth, queue, start_docker_host, spawn, tmp_path, cleanup):
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="berth-", dir="/tmp")))
    config = tmp_path / "containerd.toml"
    config.write_text('version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n')
    containerd = spawn("containerd", "--config", config, "--root", folder / "root",
                       "--state", folder / "state", "--address", folder / "socket")
    wait_for((folder / "socket").exists, "containerd's socket")
    hung = start_docker_host(f"--containerd={folder / 'socket'}")
    hung.start_agent(server)
    containerd.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: states(berth)[hung.name] == "SET_ASIDE", "it to be set aside", timeout=60)
        assert "the containerd of the Docker engine" in words(berth("status").stdout)
        job = berth("job", "submit", "work").stdout.strip()
        assert berth.json("job", "describe", job)["jobs"][0]["status"] == "RUNNABLE"
    finally:
        containerd.send_signal(signal.SIGCONT)
    wait_for(lambda: berth.json("job", "describe", job)["jobs"][0]["status"] == "SUCCEEDED",
             "the job to succeed")
