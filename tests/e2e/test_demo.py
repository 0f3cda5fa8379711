"""`berth dev --demo`."""

import re
import shlex

import pytest

from harness import BERTH, Cli, wait_for

FREE_PORTS = ["--grpc-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0"]
HOSTS = 38


@pytest.fixture
def start_demo(spawn, tmp_path):
    """Returns the process, a client and the commands that it suggests."""
    def start(*flags, **env):
        (tmp_path / "tmp").mkdir(exist_ok=True)
        demo = spawn(BERTH, "dev", "--demo", *FREE_PORTS, *flags, env={
            "TMPDIR": tmp_path / "tmp", "DOCKER_HOST": "unix:///nowhere", **env})
        wait_for(lambda: not demo.running or "Ctrl-C" in demo.output(), "its welcome")
        assert re.search(r"^Console: http://127\.0\.0\.1:\d+/$", demo.output(), re.M), demo.log()
        berth = Cli(re.search(r"BERTH_SERVER=(\S+)", demo.output())[1])
        lines = re.findall(r"^  berth (.*)", demo.output(), re.M)
        return demo, berth, [shlex.split(line, comments=True) for line in lines]
    return start


def test_it_is_busy_its_suggestions_work_and_it_leaves_nothing(start_demo, tmp_path):
    demo, berth, commands = start_demo(BERTH_CA_FILE="/of/another/server")
    assert "unset BERTH_CA_FILE" in demo.log()
    outputs = {words[0]: berth(*words).stdout for words in commands}
    assert "No instance could hold it" in outputs["explain"] and "needs 8" in outputs["explain"]
    assert "DAEMON" in outputs["service"].upper()

    wait_for(lambda: berth.json("status")["drainingInstances"], "a drain")
    assert "web:2" in berth("service", "list").stdout
    berth.wait_for_instances(HOSTS + 4, demo)
    assert "vision" in berth("queue", "describe", "training").stdout
    assert demo.stop() == 0 and "level=" not in demo.log()
    assert list((tmp_path / "tmp").iterdir()) == []


def test_with_a_folder_it_takes_up_where_it_left_off(start_demo, tmp_path):
    demo, _, commands = start_demo("--data-dir", tmp_path / "state")
    assert demo.stop() == 0
    assert [path.name for path in (tmp_path / "state").iterdir()] == ["demo"]

    _, berth, again = start_demo("--data-dir", tmp_path / "state")
    assert again == commands
    status = berth.json("status")
    assert status["connectedInstances"] >= HOSTS and status["disconnectedInstances"] == 0


def test_it_refuses_the_flags_of_a_real_host():
    assert "--zone" in Cli("")("dev", "--demo", *FREE_PORTS, "--zone", "a", code=2).stderr
