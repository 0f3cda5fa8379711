"""The commands for jobs, queues, environments and policies."""

import json
import signal

import pytest

from harness import BERTH, IMAGE, ROOT, job_definition, rows, wait_for, words


@pytest.fixture
def queue(berth):
    """The queue "main" on the default cluster, and the definition "work", which sleeps."""
    berth("queue", "create", "main")
    register(berth, job_definition())


def register(berth, definition):
    return berth("job", "definition", "register", "-", stdin=json.dumps(definition)).stdout.strip()


def submit(berth, *flags):
    return berth("job", "submit", "work", *flags).stdout.strip()


def job(berth, job_id):
    return berth.json("job", "describe", job_id)["jobs"][0]


def wait_for_job(berth, job_id, status):
    wait_for(lambda: job(berth, job_id)["status"] == status,
             lambda: f"{status} in {job(berth, job_id)}")


def test_three_commands_run_the_example_on_a_new_host(berth, docker_host):
    docker_host.import_image("busybox:stable")
    assert "the hosts of cluster default" in berth("queue", "create", "main").stdout
    berth("job", "definition", "register", ROOT / "examples/hello-job.json")
    result = berth("job", "submit", "hello", "--wait")
    assert result.stdout == "Hello from a Berth job\n"
    assert result.stderr.endswith(" succeeded\n")

    # Each attempt's output comes once, and the last one's code is the command's.
    failed = berth("job", "submit", "hello", "--wait", "--attempts=2", "-e", "CODE=3", "--name=bad",
                   "--", "sh", "-c", "echo try $AWS_BATCH_JOB_ATTEMPT; sleep 1; exit $CODE", code=3)
    assert failed.stdout == "try 1\ntry 2\n"
    assert "Attempt 1 failed: exit 3" in failed.stderr
    [row] = rows(berth("job", "list", "--status=failed").stdout)
    assert (row["NAME"], row["QUEUE"], row["REASON"]) == ("bad", "main", "exit 3")
    assert berth("job", "logs", row["ID"]).stdout == "try 2\n"
    assert berth("job", "logs", row["ID"], "--attempt=1").stdout == "try 1\n"
    assert "only 2 attempts" in berth("job", "logs", row["ID"], "--attempt=3", code=3).stderr


def test_a_wait_says_why_and_outlasts_a_restart(server, berth, queue, spawn, start_fleet):
    waiting = spawn(BERTH, "job", "submit", "work", "--wait", "--", "sleep", "0", env=berth.env)
    waiting.wait_for_log(r"(?s)is runnable\n.*has\s+no\s+instances")
    server.restart()
    start_fleet()
    assert waiting.wait() == 0


def test_an_interrupt_ends_the_wait_and_not_the_job(berth, queue, spawn):
    waiting = spawn(BERTH, "job", "submit", "work", "--wait", env=berth.env)
    short_id = waiting.wait_for_log(r"\((\w+)\) is runnable")[1]
    assert waiting.stop(signal.SIGINT) == 130
    assert job(berth, short_id)["status"] == "RUNNABLE"


def test_flags_override_the_definition_and_the_file(berth, queue, tmp_path):
    rules = [{"onExitCode": "2", "action": "EXIT"}]
    register(berth, job_definition("echo", "Ref::word", retryStrategy={"evaluateOnExit": rules}))
    path = tmp_path / "job.yaml"
    path.write_text("{jobName: filed, jobDefinition: work, parameters: {word: old},\n"
                    " containerOverrides: {resourceRequirements: [{type: MEMORY, value: 9}]}}")
    job_id = berth("job", "submit", "-f", path, "-p", "word=new", "--memory=2GB", "--vcpus=0.5",
                   "--gpus=2", "--attempts=3", "--timeout=2h", "--tag", "team=ml").stdout.strip()

    assert "Command echo new Reserves 0.5 vCPU, 2048 MiB, 2 GPU" in words(
        berth("job", "describe", job_id[:4]).stdout)
    described = job(berth, job_id)
    assert (described["jobName"], described["tags"]) == ("filed", {"team": "ml"})
    assert described["retryStrategy"]["attempts"] == 3
    assert described["retryStrategy"]["evaluateOnExit"][0]["onExitCode"] == "2"
    assert described["timeout"] == {"attemptDurationSeconds": 7200}


def test_cancel_stops_short_of_a_running_job_and_terminate_does_not(berth, queue, start_fleet):
    start_fleet()
    first = submit(berth)
    second = submit(berth, "--after", first[:6])
    wait_for_job(berth, first, "RUNNING")
    assert berth.json("explain", second[:8])["verdict"] == "HELD"
    assert first[:8] in berth("explain", f"job/{second[:8]}").stdout
    assert "has not started" in berth("job", "logs", second).stderr

    berth("job", "cancel", second, "--reason", "wrong data")
    assert job(berth, second)["statusReason"] == "wrong data"
    assert "berth job terminate" in berth("job", "cancel", first, code=1).stderr
    assert "1 unfinished job" in berth("queue", "delete", "main", code=1).stderr
    assert rows(berth("queue", "list").stdout)[0]["STATE"] == "ENABLED"
    berth("job", "terminate", first)
    wait_for_job(berth, first, "FAILED")
    assert "had already failed" in berth("job", "terminate", first).stdout


def test_an_array_is_followed_as_a_whole_and_listed_by_child(berth, queue, start_fleet):
    start_fleet()
    done = berth("job", "submit", "work", "--array=3", "--sequential", "--wait", "--", "sleep", "0")
    assert done.stderr.endswith("succeeded: 3 succeeded\n")
    failed = berth("job", "submit", "work", "--array=2", "--wait", "-o", "json", "--", "false",
                   code=1)
    array = json.loads(failed.stdout)["jobs"][0]["jobId"][:8]

    assert [row["ID"] for row in rows(berth("job", "list", "--of", array).stdout)] == [
        f"{array}:0", f"{array}:1"]
    assert job(berth, f"{array}:1")["arrayProperties"]["index"] == 1
    assert berth("job", "logs", array).stdout == ""
    limited = berth("job", "list", "--limit=1")
    assert len(rows(limited.stdout)) == 1 and "--limit" in limited.stderr


def test_a_multi_node_job_takes_the_same_flags(berth, queue, start_fleet):
    start_fleet(count=3)
    register(berth, {"jobDefinitionName": "ring", "type": "multinode", "nodeProperties": {
        "numNodes": 2, "mainNode": 0, "nodeRangeProperties": [{"targetNodes": "0:", "container": {
            "image": IMAGE, "vcpus": 1, "memory": 64, "command": ["false"]}}]}})
    [ended] = berth.json("job", "submit", "ring", "--nodes=3", "--wait", "--", "sleep", "1")["jobs"]
    assert len(rows(berth("job", "list", "--of", ended["jobId"]).stdout)) == 3


def test_shares_and_queue_depth_are_shown_and_exported(server, berth, queue, start_fleet):
    start_fleet(cpu=2048)
    berth("policy", "create", "teams", "--share", "vision=0.5", "--decay=1h")
    berth("policy", "update", "teams", "--share", "speech=2")
    [policy] = rows(berth("policy", "list").stdout)
    assert (policy["DECAY"], policy["WEIGHTS"]) == ("1h", "vision=0.5, speech=2")
    berth("queue", "create", "fair", "--policy=teams", "--environment=main")
    assert "choose one with --queue" in berth("job", "submit", "work", code=2).stderr
    submit(berth, "--queue=fair", "--share=vision", "--array=5")

    server.wait_for_metrics({
        'berth_queue_jobs{queue="fair",state="running"}': 2,
        'berth_queue_jobs{queue="fair",state="runnable"}': 3,
        'berth_queue_jobs{queue="main",state="runnable"}': 0,
        'berth_queue_oldest_job_seconds{queue="main"}': 0,
        'berth_share_jobs{queue="fair",share="vision",state="runnable"}': 3,
        'berth_share_used{queue="fair",resource="vcpu",share="vision"}': 2})
    assert server.metrics()['berth_queue_oldest_job_seconds{queue="fair"}'] > 0
    assert "vision 0.5 3 2 2 0" in words(berth("queue", "describe", "fair").stdout)

    assert "fair" in berth("policy", "delete", "teams", code=None).stderr
    berth("queue", "delete", "fair", "--force")
    wait_for(lambda: len(rows(berth("queue", "list").stdout)) == 1, "the queue to go")
    berth("policy", "delete", "teams")


def test_a_queue_on_a_group_launches_for_its_jobs(server, berth, groups):
    server.config = {"instanceGroups": [groups.simulated("burst", idleSeconds=1)]}
    server.restart()
    assert "machines from group burst, up to 8 vCPUs" in berth(
        "queue", "create", "big", "--group=burst", "--max-vcpus=8").stdout
    register(berth, job_definition("sleep", "0"))
    berth("job", "submit", "work", "--wait")
    assert len(groups.calls("burst", "launch")) == 1

    # What the environment made is not for the ECS side to change.
    [provider] = rows(berth("provider", "list").stdout)
    for command in (["provider", "update", provider["NAME"], "--target=50"],
                    ["provider", "delete", provider["NAME"]],
                    ["provider", "detach", provider["NAME"], "--cluster", provider["CLUSTER"]],
                    ["provider", "attach", provider["NAME"]],
                    ["cluster", "delete", provider["CLUSTER"]]):
        assert "compute environment big" in berth(*command, code=1).stderr
    berth("provider", "create", "burst")

    assert "queue big uses" in berth("environment", "delete", "big", code=1).stderr
    assert rows(berth("environment", "list").stdout)[0]["STATE"] == "ENABLED"
    berth("queue", "delete", "big")
    berth("environment", "delete", "big")
    wait_for(lambda: not rows(berth("environment", "list").stdout), "the environment to go")
    assert groups.machines("burst") == []


def test_a_queue_that_is_refused_leaves_no_environment(berth):
    assert "nobody" in berth("queue", "create", "main", "--policy=nobody", code=None).stderr
    assert rows(berth("environment", "list").stdout) == []
    assert "berth queue create" in berth("job", "submit", "work", code=3).stderr


def test_a_described_definition_registers_again_and_is_tagged_and_deregistered(berth, queue):
    register(berth, job_definition(
        parameters={"a": "1"}, schedulingPriority=5, propagateTags=True, tags={"team": "ml"},
        retryStrategy={"attempts": 2}, timeout={"attemptDurationSeconds": 60},
        platformCapabilities=["EC2"]))
    second = json.loads(berth("job", "definition", "describe", "work").stdout)
    assert register(berth, second) == "work:3"
    third = json.loads(berth("job", "definition", "describe", "work:3").stdout)
    assert {key for key in second if second[key] != third.get(key)} == {
        "revision", "jobDefinitionArn"}

    for resource in ("job-definition/work:1", "queue/main", "environment/main",
                     f"job/{submit(berth)[:8]}"):
        assert "run 12" in words(berth("tag", "add", resource, "run=12").stdout)
    berth("job", "definition", "deregister", "work:3")
    assert [row["DEFINITION"] for row in rows(berth("job", "definition", "list").stdout)] == [
        "work:2", "work:1"]


def test_following_a_jobs_output_waits_for_it_to_start(berth, queue, spawn, start_fleet):
    job_id = submit(berth, "--", "sleep", "0")
    following = spawn(BERTH, "job", "logs", "--follow", job_id, env=berth.env)
    following.wait_for_log("has not started; waiting")
    start_fleet()
    assert following.wait() == 0
    wait_for_job(berth, job_id, "SUCCEEDED")


def test_an_array_whose_children_have_all_started_cannot_be_cancelled(berth, queue, start_fleet):
    start_fleet()
    job_id = submit(berth, "--array=2")
    for index in range(2):
        wait_for_job(berth, f"{job_id}:{index}", "RUNNING")
    assert "cannot be cancelled" in berth("job", "cancel", job_id, code=1).stderr
