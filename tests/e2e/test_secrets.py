"""Secrets, from `berth secret` or a hook to a real container, and nowhere else."""

import hashlib
import json
from pathlib import Path

import pytest

from harness import BERTH, container, definition, job_definition, rows, wait_for

MARKER = "MARKER-5f1c9d7e"
MANAGER = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:"
OWN = "arn:aws:secretsmanager:us-east-1:000000000000:secret:"
# It prints a digest, since what a task prints itself is in its logs.
PRINT_DIGEST = ("sh", "-c", 'printf %s "$A|$B" | sha256sum')
HOOK = f"""
case $BERTH_SECRET_NAME in
  good) echo "$BERTH_CLUSTER-{MARKER}" ;;
  fails) echo {MARKER}; echo {MARKER} >&2; exit 3 ;;
  hangs) exec sleep 600 ;;
  floods) exec yes {MARKER} ;;
esac
"""


@pytest.fixture
def server_config():
    return {"secretHooks": [
        {"clusters": ["default"], "command": ["sh", "-c", HOOK], "timeoutSeconds": 3}]}


def variables(**references):
    return [{"name": name, "valueFrom": value} for name, value in references.items()]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def files_with_marker(*folders):
    files = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    assert files
    return [path for path in files if path.name != "config.json"
            and MARKER.encode() in path.read_bytes()]


def test_values_reach_containers_and_appear_nowhere_else(server, berth, ecs, shared_docker_host,
                                                         spawn, tmp_path):
    shared_docker_host.start_agent(server, "--log-level", "debug")
    events = spawn(BERTH, "events", "-o", "json", name="events", env=berth.env)
    awkward = f"{MARKER} 'é\"\n$(x)\\\n"
    said = [berth("secret", "put", "shop/db", "--arn", MANAGER + "shop/db-AbCdEf",
                  stdin=json.dumps({"password": awkward})),
            berth("secret", "put", "/plain", stdin=MARKER + "\n")]
    server.restart()

    good = berth.start(definition(container(*PRINT_DIGEST, secrets=variables(
        A=MANAGER + "shop/db-AbCdEf:password::", B="good"))), "--queue", "-e", "A=override")
    berth.wait_for_task(good, "STOPPED")
    assert digest(f"{awkward}|default-{MARKER}") in berth("logs", good).stdout

    berth("queue", "create", "main")
    work = job_definition(*PRINT_DIGEST)
    work["containerProperties"]["secrets"] = variables(
        A="arn:aws:ssm:us-east-1:000000000000:parameter/plain")
    berth("job", "definition", "register", "-", stdin=json.dumps(work))
    said.append(berth("job", "submit", "work", "--wait"))
    assert digest(f"{MARKER}|") in said[-1].stdout

    # The engine repeats an option that it dislikes.
    echoed = berth.start(definition(container("true", logConfiguration={
        "logDriver": "json-file", "secretOptions": variables(mode="plain")})))
    assert "[secret]" in berth.wait_for_task(echoed, "STOPPED")["stoppedReason"]

    keyless = berth.start(definition(container(secrets=variables(A=OWN + "plain:key::"))))
    task = berth.wait_for_task(keyless, "STOPPED")
    assert task["stopCode"] == "TaskFailedToStart"
    assert 'the secret "plain"' in task["stoppedReason"]
    assert shared_docker_host.containers_of(keyless) == {}

    for task_id in good, echoed, keyless:
        said += [berth("task", "describe", task_id, "-o", "json"), berth("explain", task_id)]
    said.append(berth("secret", "list", "-o", "json"))
    wait_for(lambda: keyless in events.output(), "the last task's events")
    texts = [one.stdout + one.stderr for one in said]
    texts += [server.get("/metrics"), str(ecs.describe_tasks(tasks=[good, echoed, keyless]))]
    assert [text for text in texts if MARKER in text] == []
    # The first has the store, the audit log, the events and every program's log.
    assert files_with_marker(tmp_path, shared_docker_host.state_dir) == []


def test_a_hook_is_bounded_and_serves_only_its_clusters(server, berth, start_fleet, tmp_path):
    start_fleet()
    endings = {"hangs": "did not finish within 3s", "fails": "the hook exited with 3",
               "floods": "printed more than 128 KiB", "silent": "the hook's output is empty"}
    tasks = {name: berth.start(definition(container(secrets=variables(A=name))))
             for name in [*endings, "good"]}
    berth.wait_for_task(tasks["good"], "RUNNING")
    for name, ending in endings.items():
        reason = berth.wait_for_task(tasks[name], "STOPPED")["stoppedReason"]
        assert f'the secret "{name}"' in reason and ending in reason

    berth("cluster", "create", "other")
    start_fleet(cluster="other")
    other = server.cli("other")
    task = other.start(definition(container(secrets=variables(A="good"))))
    assert "does not exist" in other.wait_for_task(task, "STOPPED")["stoppedReason"]
    assert files_with_marker(tmp_path) == []


def test_the_commands(berth, tmp_path):
    (tmp_path / "value").write_text("one")
    assert "Created secret a/b of cluster default" in berth(
        "secret", "put", "a/b", "--file", tmp_path / "value").stdout
    assert "Updated" in berth("secret", "put", "a/b", stdin="two").stdout
    berth("secret", "put", "common", "--all-clusters", stdin="three",
          env={"BERTH_CLUSTER": "default"})
    assert [(row["NAME"], row["CLUSTER"], row["VERSION"])
            for row in rows(berth("secret", "list").stdout)] == [
        ("common", "(all)", "1"), ("a/b", "default", "2")]

    assert "is empty" in berth("secret", "put", "a", stdin="\n", code=2).stderr
    assert "64 KiB" in berth("secret", "put", "a", "--file", "/dev/zero", code=2).stderr
    assert "not the name" in berth("secret", "put", "../a", stdin="x", code=2).stderr
    assert "unexpected argument" in berth("secret", "put", "a", "value", code=2).stderr
    berth("secret", "delete", "common", code=3)
    berth("secret", "delete", "common", "--all-clusters")
    assert len(berth.json("secret", "list")["secrets"]) == 1
