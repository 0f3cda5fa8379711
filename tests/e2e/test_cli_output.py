"""A real container's output, through `berth run --wait` and `berth logs`."""

import pytest

from harness import BERTH, container, definition, wait_for


def test_output_and_exit_code_come_through_unchanged(berth, docker_host):
    job = berth.register(definition(
        container("sh", "-c", r"printf 'one\n\033[1mtwo'; echo oops >&2; exit 7")))
    result = berth("run", job, "--wait", code=7)
    assert result.stdout == "one\n\x1b[1mtwo"
    assert "oops\n" in result.stderr

    [task] = berth.json("task", "list")["tasks"]
    logs = berth("logs", task["taskArn"])
    assert (logs.stdout, logs.stderr) == (result.stdout, "oops\n")
    assert berth.json("run", job, "--wait", code=7)["tasks"][0]["containers"][0]["exitCode"] == 7

    pair = berth.register(definition(
        container("seq", "3", name="setup", essential=False),
        container("echo", "done", dependsOn=[{"containerName": "setup", "condition": "SUCCESS"}])))
    lines = berth("run", pair, "--wait").stdout.splitlines()
    assert sorted(lines) == ["[main] done", "[setup] 1", "[setup] 2", "[setup] 3"]
    latest = berth.json("task", "list")["tasks"][0]["taskArn"]
    assert berth("logs", latest, "--container", "setup", "--tail", 1).stdout == "3\n"


def test_a_sidecar_that_stops_politely_does_not_hide_a_failure(berth, docker_host):
    polite = container("sh", "-c", "trap 'exit 0' TERM; touch /tmp/up; sleep 600 & wait",
                       name="sidecar",
                       healthCheck={"command": ["CMD", "ls", "/tmp/up"], "interval": 5})
    main = container("sh", "-c", "exit 143",
                     dependsOn=[{"containerName": "sidecar", "condition": "HEALTHY"}])
    job = berth.register(definition(polite, main))
    [task] = berth.json("run", job, "--wait", code=143)["tasks"]
    assert [one["exitCode"] for one in task["containers"]] == [0, 143]


def lines_up_to(last):
    return "".join(f"{number}\n" for number in range(1, last + 1))


def start_counting(berth, spawn, **fields):
    """`run --wait` of a task that has counted to 50, and goes on to 3,000 at count_on()."""
    script = "seq 50; until [ -e /tmp/go ]; do sleep 0.1; done; seq 51 3000; exit 3"
    job = berth.register(definition(container("sh", "-c", script, **fields)))
    waiter = spawn(BERTH, "run", job, "--wait", env=berth.env)
    wait_for(lambda: waiter.output() == lines_up_to(50), "the first lines")
    return waiter


def count_on(host):
    [running] = host.docker("ps", "--quiet").split()
    host.docker("exec", "--detach", running, "touch", "/tmp/go")
    host.docker("wait", running)


@pytest.mark.parametrize("victim", ["server", "agent"])
def test_output_goes_on_where_it_left_off_after_a_crash(server, berth, docker_host, spawn, victim):
    waiter = start_counting(berth, spawn)
    task = waiter.wait_for_log(r"Task \S+ \((\w+)\)")[1]
    berth.wait_for_task(task, "RUNNING")
    follower = spawn(BERTH, "logs", "-f", task, env=berth.env)
    wait_for(lambda: follower.output() == lines_up_to(50), "the first lines")

    process = server if victim == "server" else docker_host.agent
    process.kill()
    count_on(docker_host)
    process.start()

    assert (waiter.wait(), follower.wait()) == (3, 0)
    assert waiter.output() == follower.output() == lines_up_to(3000)


def test_a_gap_left_by_rotation_is_admitted_and_the_end_is_shown(server, berth, docker_host, spawn):
    small_log = {"logDriver": "json-file", "options": {"max-size": "32k", "max-file": "2"}}
    waiter = start_counting(berth, spawn, logConfiguration=small_log)
    docker_host.agent.kill()
    count_on(docker_host)
    docker_host.agent.start()

    assert waiter.wait() == 3
    assert "output is missing here" in waiter.log()
    assert server.metrics()["berth_log_gaps_total"] == 1
    assert waiter.output().endswith("2999\n3000\n")
