"""`berth doctor`, on a host with a real engine."""

import json
import subprocess

import pytest

from harness import BERTH, clean_environment, rows, wait_for, words
from harness.gpus import install_toolkit
from harness.machine import SYSTEM_PATH
from harness.relay import Relay, socket_in


@pytest.fixture(scope="module")
def engine_flags():
    return ["--live-restore"]


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.relay = Relay(shared_docker_host.namespace, server.grpc_address)
    return shared_docker_host


@pytest.fixture
def doctor(host, server):
    """doctor({FLAG: VALUE}, VARIABLE=VALUE...) gives the checks by name, or the text."""
    def run(flags=None, text=False, **env):
        flags = {"server": server.grpc_address, "state-dir": host.state_dir, "host-id": host.name,
                 "docker-socket": host.socket, "min-free-disk": 1,
                 "output": "text" if text else "json", **(flags or {})}
        result = subprocess.run(
            host.inside(BERTH, "doctor", *(f"--{name}={value}" for name, value in flags.items())),
            env=clean_environment(**env), capture_output=True, text=True, timeout=120)
        assert result.stdout, result.stderr
        if text:
            return result.stdout
        report = json.loads(result.stdout)
        checks = {check["name"]: check for check in report["checks"]}
        assert report["healthy"] == (not failed(checks)) == (result.returncode == 0)
        assert all(("remedy" in check) == (check["status"] in ("warning", "failed"))
                   for check in checks.values())
        return checks
    return run


def failed(checks):
    """What is said of each check that failed."""
    return {name: f"{check['detail']}; {check['remedy']}" for name, check in checks.items()
            if check["status"] == "failed"}


def test_a_sound_host_passes_and_nothing_changes(host, doctor, server, berth):
    checks = doctor()
    for name in "host state docker cgroups disk cni metadata server admission clock".split():
        assert checks[name]["status"] == "ok", checks[name]
    assert not host.state_dir.exists() and berth.instances() == [] and host.containers() == []

    host.start_agent(server)
    [before] = berth.instances()
    table = rows(doctor(text=True).split("\n\n")[0])
    assert [row["CHECK"] for row in table if row["CHECK"]] == list(checks)
    assert before["containerInstanceArn"].rsplit("/", 1)[1] in doctor()["state"]["detail"]
    assert berth.instances() == [before] and host.agent.running


def test_each_fault_fails_its_own_check_with_a_remedy(host, doctor, tmp_path, cleanup):
    (tmp_path / "default.conflist").write_text('{"plugins": [{"type": "absent"}]}')
    (tmp_path / "config.json").write_text('{"credsStore": "absent"}')
    (tmp_path / "instance").write_bytes(b"\xff")
    # A port of our own on which nothing listens.
    closed = cleanup.enter_context(socket_in(host.namespace))
    closed.bind(("127.0.0.1", 0))
    nowhere = "%s:%d" % closed.getsockname()
    anyway = failed(doctor()).keys()
    for flags, name, phrase in [
            ({"docker-socket": tmp_path / "none"}, "docker", "systemctl start docker"),
            ({"reserved-memory": 2**30}, "host", "reserve less"),
            ({"state-dir": tmp_path}, "state", "damaged; restore it"),
            ({"min-free-disk": 2**31 - 1}, "disk", "free some space"),
            ({"registry-auth": tmp_path / "config.json"}, "registries", "docker-credential-absent"),
            ({"cni-plugin-dir": tmp_path, "enis": 2}, "cni", "install containernetworking-plugins"),
            ({"cni-config-dir": tmp_path}, "cni", 'no CNI plugin "absent"'),
            ({"metadata-address": "10.99.0.1"}, "metadata", "is not on this host"),
            ({"server": nowhere}, "server", nowhere),
            ({"cluster": "other"}, "admission", "berth cluster create")]:
        faults = failed(doctor(flags))
        assert faults.keys() - anyway == {name} and phrase in faults[name], faults
    assert doctor({"cni-plugin-dir": tmp_path})["cni"]["status"] == "warning"
    assert "To fix: " in words(doctor({"cluster": "other"}, text=True))


def test_a_gpu_needs_a_driver_that_answers_and_the_container_toolkit(host, doctor, tmp_path):
    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o700)
        return doctor(PATH=f"{tmp_path}:{SYSTEM_PATH}")["gpu"]

    if doctor()["gpu"]["status"] != "skipped":
        pytest.skip("this machine has NVIDIA GPUs of its own")
    broken = install("nvidia-smi", "echo 'Driver/library version mismatch'; exit 18")
    assert broken["status"] == "failed" and "version mismatch" in broken["detail"]
    bare = install("nvidia-smi", "echo 'GPU-0, Tesla T4, 15360, Disabled'")
    assert bare["status"] == "failed" and "nvidia-container-toolkit" in bare["remedy"]
    install_toolkit(host)
    host.stop_engine()
    host.start_engine()
    assert install("nvidia-smi", "echo 'GPU-0, NVIDIA GB10, [N/A], [N/A]'")["detail"] == (
        "1 GPU (NVIDIA GB10)")
    assert "MIG" in install("nvidia-smi", "echo 'GPU-0, NVIDIA A100, 40960, Enabled'")["detail"]


def test_it_warns_of_a_firewall_that_berths_rules_cannot_open(host, doctor):
    host.run("nft", "add table inet other { chain c { type filter hook forward priority 0; "
             "policy drop; }; }")
    finding = doctor()["cni"]
    host.run("nft", "delete table inet other")
    assert finding["status"] == "warning" and "inet other" in finding["detail"]


@pytest.mark.parametrize("secured", [True])
def test_it_tries_tls_the_token_and_the_credential_and_spends_nothing(
        host, doctor, server, berth, start_server):
    assert "BERTH_JOIN_TOKEN" in failed(doctor())["server"]
    assert "has not joined" in failed(doctor(BERTH_CA_FILE=server.ca_file))["admission"]
    wait_for(lambda: any("JoinHost" in entry.values() for entry in server.audit("refusals")),
             "the refusal to be written")
    stranger = start_server(secured=True)
    assert "server" in failed(doctor(BERTH_CA_FILE=stranger.ca_file))
    assert "does not have the CA" in failed(
        doctor(BERTH_JOIN_TOKEN=stranger.cli()("token", "create").stdout))["server"]

    token = berth("token", "create", "--uses", "1").stdout.strip()
    checks = doctor(BERTH_JOIN_TOKEN=token)
    assert checks["server"]["detail"].endswith("with TLS")
    assert checks["admission"]["detail"].endswith("join token")
    assert not host.state_dir.exists()

    host.start_agent(server, env={"BERTH_JOIN_TOKEN": token})
    wait_for(lambda: doctor()["admission"]["detail"].endswith("credential"), "the credential")
