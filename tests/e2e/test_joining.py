"""Hosts that join a server with TLS and access keys."""

import shlex
import stat
import subprocess

import pytest

from harness import BERTH, container, definition, require_program, rows
from harness.cli import Cli
from harness.process import Process
from harness.relay import Relay
from harness.server import Key

SIZE = ("--cpu", "1024", "--memory", "1024")


@pytest.fixture
def secured():
    return True


@pytest.fixture
def join_fleet(spawn):
    """join_fleet(SERVER, TOKEN, FLAG...) starts a fleet that knows nothing else."""
    def start(server, token, *flags, **env):
        return spawn(BERTH, "fleet", "--server", server.grpc_address, *SIZE, *flags, name="fleet",
                     env={"BERTH_JOIN_TOKEN": token, **env})
    return start


def new_token(berth, *flags):
    return berth("token", "create", *flags).stdout.strip()


def test_a_host_joins_with_the_printed_command_and_then_needs_no_token(
        server, berth, shared_docker_host, tmp_path):
    host = shared_docker_host
    created = berth("token", "create", "--uses", "1")
    variable, _, *words = shlex.split(created.stderr.splitlines()[-1])
    host.relay = Relay(host.namespace, server.grpc_address)
    host.agent = Process(
        host.inside(BERTH, *words, "--state-dir", host.state_dir, "--docker-socket", host.socket),
        tmp_path / "agent.log", dict([variable.split("=")])).start()
    berth.wait_for_instances(1, host.agent)
    berth("secret", "put", "word", stdin="sesame")
    task = berth.start(definition(container("sh", "-c", 'test "$A" = sesame && sleep 600',
                                            secrets=[{"name": "A", "valueFrom": "word"}])))
    berth.wait_for_task(task, "RUNNING")
    assert stat.S_IMODE((host.state_dir / "instance").stat().st_mode) == 0o600
    assert rows(berth("token", "list").stdout)[0]["USES"] == "1/1"

    host.agent.env = {}
    server.restart()
    host.agent.restart().wait_for_log("agent ready")
    assert berth.task(task)["lastStatus"] == "RUNNING"

    saved = {name: (host.state_dir / name).read_bytes() for name in ("instance", "server-ca.pem")}
    berth("instance", "deregister", "--force", berth.instances()[0]["containerInstanceArn"])
    assert host.agent.wait() == 0
    for name, contents in saved.items():
        (host.state_dir / name).write_bytes(contents)
    assert host.agent.start().wait() == 0
    assert "instance deregistered" in host.agent.log() and berth.instances() == []

    proof = created.stdout.split(".")[2].encode()
    written = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert [path for path, contents in written.items() if proof in contents] == []
    assert any(b"JoinHost" in contents for path, contents in written.items()
               if "audit" in path.parts)


def test_tokens_admit_fleets_until_they_end(server, berth, join_fleet, spawn, tmp_path):
    token = new_token(berth, "--description", "rack 12")
    (tmp_path / "token").write_text(token + "\n")
    fleet = join_fleet(server, "", "--count", "50", "--join-token-file", tmp_path / "token")
    berth.wait_for_instances(50, fleet)
    berth("token", "revoke", token)
    assert berth.json("token", "list").get("joinTokens", []) == []
    server.restart()
    berth.wait_for_instances(50, fleet)

    for refused, words in [(join_fleet(server, token), "was revoked"),
                           (join_fleet(server, token[:-1]), "malformed"),
                           (join_fleet(server, "", BERTH_CA_FILE=server.ca_file), "not joined")]:
        assert refused.wait() != 0 and words in refused.log()
    join_fleet(server, "").wait_for_log("if the server has TLS")
    berth.wait_for_instances(51, spawn(BERTH, "fleet", *SIZE, env=berth.env))


def test_nothing_is_sent_to_a_server_with_another_ca(berth, start_server, join_fleet):
    other = start_server(secured=True)
    fleet = join_fleet(other, new_token(berth))
    assert fleet.wait() != 0
    assert "does not have the CA that the join token names" in fleet.log()
    assert "agent refused" not in other.log()


def test_an_operators_own_chain_is_pinned_at_its_root(start_server, join_fleet, tmp_path):
    require_program("openssl")

    def issue(name, issuer, extension):
        signer = ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"] if issuer else []
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={name}", "-keyout",
                        f"{name}.key", "-out", f"{name}.crt", "-addext", extension, *signer],
                       cwd=tmp_path, check=True, capture_output=True)
        return (tmp_path / f"{name}.crt").read_text()

    issue("root", None, "keyUsage=keyCertSign")
    middle = issue("middle", "root", "keyUsage=keyCertSign")
    (tmp_path / "chain.crt").write_text(
        issue("leaf", "middle", "subjectAltName=IP:127.0.0.1") + middle)
    server = start_server(secured=True, config={"tls": {
        "certFile": str(tmp_path / "chain.crt"), "keyFile": str(tmp_path / "leaf.key"),
        "caFile": str(tmp_path / "root.crt")}})
    server.ca_file = tmp_path / "root.crt"
    berth = server.cli()
    berth.wait_for_instances(1, join_fleet(server, new_token(berth)))

    # A server that is not told its root leaves it to the system's CAs.
    del server.config["tls"]["caFile"]
    server.restart()
    token = new_token(berth)
    assert token.endswith(".system")
    trusting = join_fleet(server, token, GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=server.ca_file)
    trusting.wait_for_log("fleet ready")
    join_fleet(server, token).wait_for_log("handshake failed")


def test_a_launched_machine_joins_with_a_token_that_works_once(start_server, join_fleet, groups):
    server = start_server({"instanceGroups": [groups.simulated("pool")]}, secured=True)
    berth = server.cli()
    groups.before("pool", "launch", 'echo "$BERTH_JOIN_TOKEN" >"$mine.token"')
    berth("provider", "create", "pool")
    berth("provider", "attach", "pool", "--default")
    berth.wait_for_task(berth.start(definition()), "RUNNING")
    [machine] = groups.machines("pool")
    token = (groups.folder / "pool.token").read_text().strip()
    for name, words in [(machine, "another agent has joined"), ("other", "lacks the join token")]:
        again = join_fleet(server, token, "--host-id", name)
        assert again.wait() != 0 and words in again.log()


@pytest.mark.parametrize("secured", [False])
def test_an_open_servers_host_is_adopted_with_its_task(server, shared_docker_host):
    agent = shared_docker_host.start_agent(server)
    task = server.cli().start(definition())
    server.cli().wait_for_task(task, "RUNNING")
    server.cli()("init", "--data-dir", server.data_dir)
    server.ca_file = server.keys_dir / "ca.crt"
    server.key = Key(server.keys_dir / "admin.credentials")
    berth = server.restart().cli()
    agent.env = {"BERTH_JOIN_TOKEN": new_token(berth)}
    agent.restart().wait_for_log("--adopt")
    agent.env = {"BERTH_JOIN_TOKEN": new_token(berth, "--adopt")}
    agent.restart().wait_for_log("agent ready")
    assert len(berth.instances()) == 1 and berth.task(task)["lastStatus"] == "RUNNING"


def test_dev_admits_its_own_agent(shared_docker_host, spawn, tmp_path):
    Cli("")("init", "--data-dir", tmp_path / "dev/server")
    dev = spawn(BERTH, "dev", "--data-dir", tmp_path / "dev", "--grpc-addr", "127.0.0.1:0",
                "--http-addr", "127.0.0.1:0", "--docker-socket", shared_docker_host.socket,
                "--enis", "0")
    dev.wait_for_log("agent ready")


def test_a_deployer_of_one_cluster_cannot_reach_anothers_secrets(server, join_fleet):
    admin = server.cli()
    admin("cluster", "create", "team")
    admin("secret", "put", "db", stdin="private")
    team = server.cli("team", server.make_key("team", "deployer", "--cluster", "team"))
    team.wait_for_instances(1, join_fleet(server, new_token(admin, "--cluster", "team"),
                                          "--cluster", "team"))
    reader = team.register(definition(container(secrets=[{"name": "A", "valueFrom": "db"}])))
    assert "does not exist" in team.wait_for_task(team.start(reader), "STOPPED")["stoppedReason"]
    for words in [("run", reader, "--cluster", "default", "--queue"), ("token", "create"),
                  ("secret", "list", "--cluster", "default"),
                  ("secret", "delete", "db", "--cluster", "default"),
                  ("secret", "put", "db", "--all-clusters")]:
        assert team(*words, stdin="mine", code=None).returncode != 0, words
    team("secret", "put", "db", stdin="mine")
    team.wait_for_task(team.start(reader), "RUNNING")
