"""A server without access keys serves its own user and root, and nobody else."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile

import pytest

from harness import (BERTH, Process, clean_environment, container, definition, require_program,
                     wait_for)
from harness.machine import require_root

NOBODY = 65534
REFUSAL = "serves only root and the user who started it"
TARGET = "X-Amz-Target: AmazonEC2ContainerServiceV20141113.ListClusters"


@pytest.fixture(scope="module")
def public_berth():
    """A copy of the program that every user may run."""
    require_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield shutil.copy(BERTH, folder)


def as_user(user, *command):
    result = subprocess.run(command, user=user, group=user, extra_groups=[], cwd="/", text=True,
                            env=clean_environment(HOME="/"), capture_output=True, timeout=60)
    return result.stdout + result.stderr


def curl_as(user, url, *options):
    return as_user(user, require_program("curl"), "--silent", *options, url)


def test_another_user_is_refused_on_every_wire_and_may_read_the_pages(server, public_berth):
    assert REFUSAL in as_user(NOBODY, public_berth, "status", "--server", server.grpc_address)
    assert REFUSAL in as_user(NOBODY, public_berth, "events", "--server", server.grpc_address)
    assert json.loads(curl_as(NOBODY, server.url, "-H", TARGET, "-d", "{}"))["__type"] == (
        "AccessDeniedException")
    assert REFUSAL in curl_as(NOBODY, server.url, "-d", "Action=DescribeVpcs&Version=2016-11-15")
    assert REFUSAL in curl_as(NOBODY, server.url + "/")
    assert "berth_" in curl_as(NOBODY, server.url + "/metrics")
    assert curl_as(NOBODY, server.url + "/discovery/prometheus").strip() == "[]"
    assert "clusterArns" in curl_as(0, server.url, "-H", TARGET, "-d", "{}")


def test_the_user_who_used_sudo_is_served(start_server, public_berth):
    server = start_server(env={"SUDO_UID": NOBODY})
    assert "default" in as_user(NOBODY, public_berth, "cluster", "list", "--server",
                                server.grpc_address)
    assert REFUSAL in as_user(NOBODY - 1, public_berth, "status", "--server", server.grpc_address)


def test_a_task_on_the_hosts_network_is_refused_although_it_is_root(shared_docker_host, tmp_path):
    host = shared_docker_host
    dev = Process(host.inside(BERTH, "dev", "--data-dir", tmp_path / "dev", "--docker-socket",
                              host.socket), tmp_path / "dev.log")
    with contextlib.ExitStack() as stack:
        stack.callback(dev.kill)
        dev.start().wait_for_log("agent ready")
        script = f"wget -O- --header '{TARGET}' --post-data {{}} 127.0.0.1:7401; echo; sleep 600"
        file = tmp_path / "job.json"
        file.write_text(json.dumps(definition(container("sh", "-c", script), networkMode="host")))
        host.run(BERTH, "definition", "register", file)
        task = host.run(BERTH, "run", "job").strip()
        # These calls of root's own go on working while the task runs.
        wait_for(lambda: "403 Forbidden" in host.run("sh", "-c", f"{BERTH} logs {task} 2>&1",
                                                     check=False), "the task's call")
        [refusals] = (tmp_path / "dev").rglob("refusals.jsonl")
        wait_for(lambda: "from a task's container" in refusals.read_text(), "the audit entry")
