"""`berth logs` by service and job, from the log store, and through Docker's drivers."""

import datetime
import json
import os
import socket
import subprocess

import pytest

from harness import BERTH, IMAGE, container, definition, job_definition, wait_for
from harness.machine import clean_environment
from harness.terminal import Terminal


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server)
    return shared_docker_host


def shell(script, **fields):
    return container("sh", "-c", script, **fields)


def define_job(berth, job):
    berth("queue", "create", "main")
    berth("job", "definition", "register", "-", stdin=json.dumps(job))


def test_a_failed_job_can_be_read_after_its_machine_has_gone(server, berth, host):
    # The second attempt writes one line of half a megabyte, which it never ends.
    script = ("echo 'CUDA out of memory' >&2; sleep 0.2;"
              "if [ $AWS_BATCH_JOB_ATTEMPT = 1 ]; then seq 30000;"
              "else seq 90000 | tr '\\n' '\\r'; fi; exit 1")
    define_job(berth, job_definition("sh", "-c", script))
    job = berth.json("job", "submit", "work", "--attempts=2", "--wait", code=1)["jobs"][0]["jobId"]
    whole = berth("logs", job, "--attempt=1")
    assert whole.stdout.startswith("1\n2\n") and whole.stderr == "CUDA out of memory\n"

    host.agent.kill()
    berth("instance", "deregister", host.name)
    server.restart()

    first = berth("logs", f"job/{job}", "--attempt=1")
    assert (first.stdout, first.stderr) == (whole.stdout, whole.stderr)
    assert first.stdout.split() == [str(number) for number in range(1, 30001)]
    second = berth("job", "logs", "-f", job)
    assert second.stdout.split() == [str(number) for number in range(1, 90001)]
    last = berth("logs", job, "--attempt=1", "--tail=2")
    assert (last.stdout, last.stderr) == ("29999\n30000\n", "")


def test_following_a_service_takes_in_its_replacements(server, berth, host, spawn):
    web = berth.register(definition(shell("echo up; exec sleep 600", stopTimeout=0), family="web"))
    berth("service", "create", "web", web, "--count=2", "--settle-time=0", "--wait")
    follower = spawn(BERTH, "logs", "-f", "web", env=berth.env)

    def running():
        tasks = berth.json("task", "list", "--service=web")["tasks"]
        return {task["taskArn"].split("/")[-1][:8] for task in tasks
                if task["desiredStatus"] == "RUNNING"}

    def lines_of(tasks):
        return sorted(f"[{task}] up" for task in tasks)

    def wait_for_lines(tasks):
        wait_for(lambda: sorted(follower.output().splitlines()) == lines_of(tasks), follower.output)

    first = running()
    wait_for_lines(first)
    server.restart()
    berth.wait_for_instances(1)
    berth("task", "stop", min(first))
    second = wait_for(lambda: running() - first and running(), "a replacement")
    wait_for_lines(first | second)

    assert sorted(berth("logs", "service/web").stdout.splitlines()) == lines_of(second)
    assert sorted(berth("logs", "web", "--all").stdout.splitlines()) == lines_of(first | second)
    assert "no attempts" in berth("logs", "web", "--attempt=1", code=2).stderr
    assert "no service, task or job" in berth("logs", "wep", code=3).stderr


def test_a_search_covers_every_task_that_a_service_ever_had(server, berth, host):
    script = "echo started $HOSTNAME; echo fine; exec sleep 600"
    web = berth.register(definition(shell(script, stopTimeout=0), family="web"))
    berth("service", "create", "web", web, "--settle-time=0", "--wait")
    wait_for(lambda: "fine" in berth("logs", "web").stdout, "the first task's output")
    between = datetime.datetime.now(datetime.timezone.utc).isoformat()
    [first] = berth.json("task", "list", "--service=web")["tasks"]
    berth("task", "stop", first["taskArn"])
    wait_for(lambda: berth("logs", "web", "--all").stdout.count("fine") == 2, "a replacement")
    berth("service", "delete", "web", "--force")

    both = berth("logs", "web", "--grep", "^START|(?i)^Started").stdout.splitlines()
    assert [line.split()[1] for line in both] == ["started", "started"]
    assert both[0].startswith(f"[{first['taskArn'].split('/')[-1][:8]}]")
    assert berth("logs", "web", "--grep=started", "--until", between).stdout == both[0] + "\n"
    assert berth("logs", "web", "--grep=started", "--since", between).stdout == both[1] + "\n"
    assert berth("logs", "web", "--since=1h").stdout.count("\n") == 4
    stamp, line = berth("logs", first["taskArn"], "--timestamps", "--tail=1").stdout.split()
    assert line == "fine" and stamp[:16] <= between[:16] and stamp.endswith("Z")
    assert "is not a time" in berth("logs", "web", "--since=lately", code=2).stderr
    assert "not a regular expression" in berth("logs", "web", "--grep=(", code=2).stderr


def test_bytes_that_are_not_text_come_back_as_they_were(berth, host):
    script = r"printf '\377\376\000\n'; head -c 600000 /dev/zero | tr '\000' '\377'; echo; echo x"
    task = berth.start(definition(shell(script)))
    berth.wait_for_task(task, "STOPPED")
    output = subprocess.run([BERTH, "logs", task], env=clean_environment(**berth.env), check=True,
                            capture_output=True)
    assert (output.stdout, output.stderr) == (b"\xff\xfe\0\n" + b"\xff" * 600000 + b"\nx\n", b"")


def test_a_container_with_a_terminal_has_its_long_lines_whole(berth, host):
    task = berth.start(definition(shell("seq -s , 9000; printf end", pseudoTerminal=True)))
    berth.wait_for_task(task, "STOPPED")
    assert berth("logs", task).stdout.split() == [",".join(map(str, range(1, 9001))), "end"]


def test_following_an_array_shows_every_attempt_of_every_child(berth, shared_docker_host, server,
                                                               spawn):
    script = ("echo try $AWS_BATCH_JOB_ATTEMPT;"
              "[ $AWS_BATCH_JOB_ATTEMPT -gt $AWS_BATCH_JOB_ARRAY_INDEX ]")
    define_job(berth, job_definition("sh", "-c", script))
    job = berth("job", "submit", "work", "--array=2", "--attempts=2").stdout[:8]
    follower = spawn(BERTH, "logs", "-f", job, env=berth.env)
    follower.wait_for_log("waiting for it")
    shared_docker_host.start_agent(server)

    assert follower.wait() == 0
    every = [f"[{job}:0] try 1", f"[{job}:1] try 1", f"[{job}:1] try 2"]
    assert sorted(follower.output().splitlines()) == every
    assert berth("logs", job, "--all").stdout.splitlines() == every
    assert berth("logs", job).stdout.splitlines() == [every[0], every[2]]
    assert berth("logs", f"{job}:1", "--all").stdout == "try 1\ntry 2\n"


def test_each_node_of_a_job_has_its_prefix(berth, host, docker_host):
    node = {"image": IMAGE, "vcpus": 1, "memory": 32,
            "command": ["sh", "-c", "echo rank $AWS_BATCH_JOB_NODE_INDEX; exec sleep 600"]}
    define_job(berth, {"jobDefinitionName": "ring", "type": "multinode", "nodeProperties": {
        "numNodes": 2, "mainNode": 0,
        "nodeRangeProperties": [{"targetNodes": "0:", "container": node}]}})
    job = berth("job", "submit", "ring").stdout[:8]
    wait_for(lambda: berth("logs", job).stdout == f"[{job}#0] rank 0\n[{job}#1] rank 1\n",
             lambda: berth("explain", job).stdout)
    assert berth("logs", f"{job}#1").stdout == "rank 1\n"


def test_a_terminal_gets_colours_but_no_commands(berth, host, cleanup):
    task = berth.start(definition(container("printf", r"\033]0;title\007\033[31mred\n")))
    berth.wait_for_task(task, "STOPPED")
    for flags, expected in [([], b"\\x1b]0;title\\x07\x1b[31mred\x1b[0m\r\n"),
                            (["--raw"], b"\x1b]0;title\x07\x1b[31mred\r\n")]:
        terminal = cleanup.enter_context(Terminal([BERTH, "logs", task, *flags], berth.env))
        assert terminal.wait() == 0
        assert terminal.screen == expected


def test_a_driver_gets_its_options_and_secrets_and_berth_logs_still_works(berth, host, cleanup):
    syslog = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    address = host.folder / "syslog.sock"
    syslog.bind(str(address))
    cleanup.callback(os.unlink, address)
    syslog.settimeout(60)
    berth("secret", "put", "log-tag", stdin="hush")
    logs = {"logDriver": "syslog", "options": {"syslog-address": f"unixgram://{address}"},
            "secretOptions": [{"name": "tag", "valueFrom": "log-tag"}]}
    task = berth.start(definition(container("echo", "shipped", logConfiguration=logs)))

    line = syslog.recv(4096).decode()
    assert " hush[" in line and line.endswith("shipped\n")
    berth.wait_for_task(task, "STOPPED")
    assert berth("logs", task).stdout == "shipped\n"
    host.agent.kill()
    assert berth("logs", task).stdout == "shipped\n"
