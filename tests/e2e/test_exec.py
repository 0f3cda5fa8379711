"""`berth exec` in real containers, through pipes and at a real terminal."""

import random
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BERTH, clean_environment, container, definition, wait_for
from harness.machine import SANITIZED
from harness.terminal import Terminal

MIB = 1 << 20


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server)
    return shared_docker_host


@pytest.fixture
def task(berth, host):
    task_id = berth.start(definition(container(stopTimeout=0, memory=128)))
    berth.wait_for_task(task_id, "RUNNING")
    return task_id


@pytest.fixture
def start_exec(berth, task, cleanup):
    """start_exec(SCRIPT) gives a Popen whose three streams are pipes of bytes."""
    def start(script):
        process = cleanup.enter_context(subprocess.Popen(
            [BERTH, "exec", task, "--", "sh", "-c", script], env=clean_environment(**berth.env),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        cleanup.callback(process.kill)
        return process
    return start


@pytest.fixture
def open_shell(berth, task, cleanup):
    """open_shell() gives a Terminal at the container's prompt."""
    def start():
        terminal = cleanup.enter_context(
            Terminal([BERTH, "exec", task], {**berth.env, "TERM": "vt220"}))
        terminal.expect("/ # ")
        return terminal
    return start


def commands_in(host, task):
    return host.docker("top", host.containers_of(task)["main"]["Id"])


def resident_mib(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / MIB


def test_pipes_carry_any_bytes_the_end_of_input_and_the_exit_code(start_exec):
    data = random.Random(1).randbytes(8 * MIB)
    process = start_exec("cat; echo oops >&2; exit 7")
    output, errors = process.communicate(data, timeout=120)
    assert (output == data, errors, process.returncode) == (True, b"oops\n", 7)


def test_a_command_that_exits_while_every_buffer_is_full_loses_no_output(start_exec, berth, task):
    process = start_exec("""
        dd if=/dev/zero bs=4k &
        written() { awk '/^wchar/ { print $2 }' /proc/$!/io; }
        until [ "$(written)" = "$size" ]; do size=$(written); sleep 1; done
        kill -9 $!
        echo $size > /tmp/size""")
    written = int(wait_for(lambda: berth("exec", task, "--", "cat", "/tmp/size", code=None).stdout,
                           "the command's end"))
    time.sleep(3)  # After two seconds the engine drops what it has not been able to pass on.
    assert len(process.stdout.read()) >= written > MIB
    assert process.wait() == 0


def test_a_shell_has_a_terminal_that_follows_the_window(open_shell):
    shell = open_shell()
    assert shell.settings() != shell.first_settings
    shell.type("echo $TERM-$(stty size)\r")
    shell.expect("vt220-24 80")
    shell.resize(50, 132)
    shell.type("stty size\r")
    shell.expect("50 132")
    shell.type("sh -c 'echo asleep$((1+1)); exec sleep 600'\r")
    shell.expect("asleep2")
    shell.type("\x03")
    shell.expect("^C")
    shell.type("exit 3\r")
    assert shell.wait() == 3
    assert shell.settings() == shell.first_settings


@pytest.mark.parametrize("leave", ["signal", "escape"])
def test_leaving_restores_the_terminal_and_hangs_up_on_the_command(open_shell, host, task, leave):
    shell = open_shell()
    shell.type("sleep 777\r")
    wait_for(lambda: "sleep 777" in commands_in(host, task), "the command")
    if leave == "signal":
        shell.process.terminate()
    else:
        shell.type("~.")
    assert shell.wait() == (-signal.SIGTERM if leave == "signal" else 125)
    assert shell.settings() == shell.first_settings
    wait_for(lambda: len(commands_in(host, task).splitlines()) == 2,
             lambda: commands_in(host, task))


@pytest.mark.parametrize("victim, reason", [
    ("task", "the container stopped"), ("link", "agent has disconnected"),
    ("server", "host was lost")])
def test_a_session_says_why_it_ended(open_shell, server, berth, host, task, victim, reason):
    shell = open_shell()
    {"task": lambda: berth("task", "stop", task), "link": host.agent.stop,
     "server": server.kill}[victim]()
    assert shell.wait() == 125
    assert reason in shell.screen.decode()
    assert shell.settings() == shell.first_settings


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 4}])
def test_stalled_sessions_grow_no_memory_and_hold_up_nothing(start_exec, server, berth, host, task,
                                                             cleanup):
    berth("exec", task, "--", "true")
    before = [resident_mib(process) for process in (server, host.agent)]
    unread = start_exec("yes")
    endless = cleanup.enter_context(open("/dev/zero", "rb"))
    deaf = cleanup.enter_context(subprocess.Popen(
        [BERTH, "exec", task, "--", "sleep", "777"], env=clean_environment(**berth.env),
        stdin=endless))
    cleanup.callback(deaf.kill)
    assert unread.stdout.read(2) == b"y\n"
    wait_for(lambda: "sleep 777" in commands_in(host, task), "the command")
    time.sleep(4)  # A link that missed three heartbeats would be dropped, and its sessions with it.

    assert berth("exec", task, "--", "echo", "hello").stdout == "hello\n"
    for process, mib in zip((server, host.agent), before):
        assert SANITIZED or resident_mib(process) < mib + 24
    assert SANITIZED or resident_mib(deaf) < 100
    assert deaf.poll() is None
    assert unread.stdout.read(16 * MIB) == b"y\n" * (8 * MIB)


def test_a_host_has_a_bound_on_sessions(start_exec, berth, task):
    sessions = [start_exec("echo in; cat") for _ in range(16)]
    assert [session.stdout.readline() for session in sessions] == [b"in\n"] * 16
    assert "16 exec sessions already" in berth("exec", task, "--", "true", code=125).stderr
    sessions[0].communicate(timeout=60)
    berth("exec", task, "--", "true")


def test_what_cannot_run_is_explained(berth, host):
    pair = berth.start(definition(container(name="a"), container(name="b")))
    berth.wait_for_task(pair, "RUNNING")
    assert "choose from a, b" in berth("exec", pair, code=125).stderr
    missing = berth("exec", pair, "--container", "b", "--", "no-such-program", code=125)
    assert missing.stdout == "" and "executable file not found" in missing.stderr
    assert berth("exec", pair, "--container", "b", stdin="exit $((40 + 2))", code=42).stderr == ""


def test_a_simulated_host_has_nothing_to_enter(berth, start_fleet):
    start_fleet()
    task_id = berth.start(definition())
    berth.wait_for_task(task_id, "RUNNING")
    assert "simulated" in berth("exec", task_id, code=125).stderr


@pytest.mark.parametrize("secured", [True])
def test_exec_needs_its_permissions_and_is_audited(server, shared_docker_host, cleanup, tmp_path):
    admin = server.cli("prod")
    admin("cluster", "create", "prod")
    token = admin("token", "create").stdout.strip()
    shared_docker_host.start_agent(server, cluster="prod", env={"BERTH_JOIN_TOKEN": token})
    plain = admin.start(definition(container(stopTimeout=0)))
    mighty = admin.start(definition(
        container(stopTimeout=0, mountPoints=[{"sourceVolume": "data", "containerPath": "/data"}]),
        volumes=[{"name": "data", "host": {"sourcePath": str(tmp_path)}}], family="mighty"))
    for task_id in (plain, mighty):
        admin.wait_for_task(task_id, "RUNNING")
    key = server.make_key("dev", "deployer", "--cluster", "prod")
    deployer = server.cli("prod", key)
    viewer = server.cli("prod", server.make_key("eyes", "viewer"))
    outsider = server.cli("prod", server.make_key("other", "deployer", "--cluster", "default"))

    assert deployer("exec", plain, "--", "cat", stdin="typed").stdout == "typed"
    assert "deployer" in viewer("exec", plain, "--", "true", code=125).stderr
    assert "prod" in outsider("exec", plain, "--", "true", code=125).stderr
    assert "privileged" in deployer("exec", mighty, "--", "true", code=125).stderr
    admin("exec", mighty, "--", "true")
    shell = cleanup.enter_context(Terminal([BERTH, "exec", plain, "--", "sh"], deployer.env))
    shell.expect("/ # ")
    admin("key", "revoke", key.id)
    assert shell.wait() == 125 and b"revoked" in shell.screen

    def audited():
        return [(entry["action"], entry["about"]["task"], entry["about"]["command"],
                 entry["about"].get("exitCode")) for entry in server.audit("changes")
                if entry.get("key") == key.id]
    expected = [("Exec", plain, "cat", None), ("ExecEnd", plain, "cat", "0"),
                ("Exec", plain, "sh", None), ("ExecEnd", plain, "sh", None)]
    wait_for(lambda: audited() == expected, lambda: str(audited()))
    assert {entry["keyName"] for entry in server.audit("refusals")
            if entry["action"] == "Exec"} == {"dev", "eyes"}
