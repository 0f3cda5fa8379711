"""Berth outside its checkout: the Debian package, the image and the Compose file."""

import re
import shlex

import pytest

from harness import BERTH, ROOT, require_program, require_tool, wait_for
from harness.shipping import (BASE_IMAGE, BERTH_IMAGE, VERSION, build_image, output_of,
                              require_package)

HELLO = "/usr/share/berth/examples/hello.json"


@pytest.fixture(scope="module")
def _images(_module_docker_host):
    build_image(_module_docker_host)


@pytest.fixture
def host(shared_docker_host, _images):
    return shared_docker_host


def run_hello(host, container):
    def berth(*words, **options):
        return host.docker("exec", container, "berth", *words, **options)
    wait_for(lambda: "1 connected" in berth("status", check=False), "the agent to join")
    berth("definition", "register", HELLO)
    assert "Hello from Berth" in berth("run", "hello", "--wait")


def test_the_package_runs_a_task_as_its_units_would_and_a_purge_keeps_the_data(host):
    host.docker("run", "--detach", "--name=debian", "--network=host",
                f"--volume={host.socket}:/var/run/docker.sock",
                f"--volume={require_package()}:/berth.deb:ro", BASE_IMAGE, "sleep", "600")

    def inside(*command):
        return host.docker("exec", "debian", *command)
    inside("dpkg", "--install", "/berth.deb")
    assert inside("berth", "version") == f"berth {VERSION}"
    assert inside("stat", "--format=%a", "/etc/berth/agent.env") == "600"
    inside("test", "-s", "/usr/share/berth/proto/berth/v1/control_plane.proto",
           "-a", "-s", "/usr/share/bash-completion/completions/berth")
    for name in ("server", "agent"):
        unit = inside("cat", f"/lib/systemd/system/berth-{name}.service")
        settings = dict(re.findall(r"(?m)^(\w+)=(.*)", unit))
        host.docker("exec", "--detach", f"--user={settings.get('User', 'root')}", "debian",
                    "sh", "-c", settings["ExecStart"])
    run_hello(host, "debian")

    inside("sh", "-c", "echo 'historyDays: 3' >>/etc/berth/server.yaml")
    inside("dpkg", "--install", "/berth.deb")
    assert inside("cat", "/etc/berth/server.yaml").endswith("historyDays: 3")
    inside("dpkg", "--purge", "berth")
    inside("test", "!", "-e", "/usr/bin/berth", "-a", "-s", "/var/lib/berth/server/FORMAT")


def test_systemd_finds_nothing_wrong_with_the_units(tmp_path):
    for unit in (ROOT / "deploy/systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/berth", str(BERTH)))
        assert output_of("sh", "-c", '"$0" verify --man=no "$1" 2>&1',
                         require_program("systemd-analyze"), tmp_path / unit.name) == ""


def test_the_image_does_not_run_as_root(host):
    assert host.docker("run", "--rm", "--entrypoint=id", BERTH_IMAGE).startswith("uid=7400(berth)")


@pytest.fixture
def compose(host):
    def run(*words, **env):
        return output_of(require_tool("docker-compose"), "--file",
                         ROOT / "deploy/docker/compose.yaml", *words, HOME=host.folder,
                         DOCKER_HOST=f"unix://{host.socket}", BERTH_DOCKER_SOCKET_DIR=host.folder,
                         BERTH_STATE_DIR=host.state_dir, BERTH_DOCKER_ROOT=host.folder / "data",
                         BERTH_PRIVILEGED="false", **env)
    yield run
    run("down", "--volumes")


def test_compose_can_be_secured_and_opened_to_other_hosts(host, compose):
    keys = "/var/lib/berth/server/keys"
    compose("run", "--rm", "server", "init", "--data-dir", "/var/lib/berth/server")
    compose("up", "--detach", "--no-build", "server", BERTH_LISTEN="0.0.0.0")

    def berth(*words):
        return host.docker("exec", "-e", f"BERTH_CA_FILE={keys}/ca.crt", "-e",
                           f"BERTH_CREDENTIALS={keys}/admin.credentials", "berth-server-1", "berth",
                           *words, check=False)
    token = wait_for(lambda: berth("token", "create"), "a token")
    compose("up", "--detach", "--no-build", "agent", BERTH_LISTEN="0.0.0.0", BERTH_JOIN_TOKEN=token)
    wait_for(lambda: "1 connected" in berth("status"), "the agent to join")


def test_compose_runs_a_task_and_keeps_its_store(host, compose):
    compose("up", "--detach", "--no-build")
    run_hello(host, "berth-server-1")
    compose("down")
    compose("up", "--detach", "--no-build", "server")
    wait_for(lambda: "hello" in host.docker("exec", "berth-server-1", "berth", "definition", "list",
                                            check=False), "the definition to be there again")


def test_the_agent_in_compose_finds_a_socket_that_was_made_anew(host, compose):
    host.stop_engine()
    host.start_engine("--live-restore")
    compose("up", "--detach", "--no-build")
    run_hello(host, "berth-server-1")
    agent = host.docker("inspect", "--format={{.State.Pid}}", "berth-agent-1")
    host.stop_engine()
    host.start_engine("--live-restore")
    run_hello(host, "berth-server-1")
    assert host.docker("inspect", "--format={{.State.Pid}}", "berth-agent-1") == agent


def test_each_setting_of_the_default_config_is_one_that_the_server_takes(refused, tmp_path):
    text = (ROOT / "deploy/debian/server.yaml").read_text()
    uncommented = re.sub(r"(?m)^#(?=\w|  )", "", text).replace("/etc/berth/gpu-driver", "/bin/true")
    (tmp_path / "server.yaml").write_text(uncommented)
    # The file is read whole, and checked, before any that it names.
    log = refused(tmp_path / "data", "--config", tmp_path / "server.yaml", code=3)
    assert "/etc/berth/server.crt" in log


@pytest.mark.parametrize("typed, offered", [
    ("berth ta", ["task", "tag"]),
    ("berth job definition de", ["describe", "deregister"]),
    ("berth task list --fam", ["--family"]),
    ("berth --cluster gpu task list --output ''", ["text", "json"]),
    ("berth definition register ''", []),
    ("berth run train -- ta", []),
    ("berth '$(echo surprise >&2)' ta", ["task", "tag"]),
])
def test_bash_completes_commands_flags_and_choices(typed, offered):
    script = (f'source <({shlex.quote(str(BERTH))} completion bash); COMP_WORDS=({typed}); '
              'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _berth 2>&1; echo "${COMPREPLY[@]}"')
    assert output_of("bash", "-c", script).split() == offered
