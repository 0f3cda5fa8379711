"""CloudWatch Logs through its stock clients: boto3, the aws CLI and torchx."""

import json
import subprocess

import pytest

from harness import IMAGE, container, definition, job_definition, require_tool, wait_for


@pytest.fixture
def logs(server):
    return server.boto3_client("logs")


@pytest.fixture
def host(shared_docker_host, server):
    shared_docker_host.start_agent(server)
    return shared_docker_host


def to_group(script, group="/ecs/api", **fields):
    options = {"awslogs-group": group, "awslogs-region": "us-east-1", "awslogs-stream-prefix": "p"}
    return definition(container("sh", "-c", script, **fields,
                                logConfiguration={"logDriver": "awslogs", "options": options}))


def messages(response):
    return [event["message"] for event in response["events"]]


def test_groups_have_retention_and_tags_and_name_each_fault(logs, server):
    logs.create_log_group(logGroupName="/ecs/api", tags={"team": "shop"})
    logs.put_retention_policy(logGroupName="/ecs/api", retentionInDays=14)
    for number in range(3):
        logs.create_log_group(logGroupName=f"/other/{number}")
    server.restart()
    [group] = logs.describe_log_groups(logGroupNamePrefix="/ecs")["logGroups"]
    arn = "arn:aws:logs:us-east-1:000000000000:log-group:/ecs/api"
    assert (group["arn"], group["retentionInDays"], group["storedBytes"]) == (arn + ":*", 14, 0)
    logs.tag_resource(resourceArn=arn, tags={"berth:max-mib": "5"})
    logs.untag_resource(resourceArn=arn, tagKeys=["team"])
    assert logs.list_tags_for_resource(resourceArn=arn)["tags"] == {"berth:max-mib": "5"}
    pages = logs.get_paginator("describe_log_groups").paginate(PaginationConfig={"PageSize": 3})
    assert [len(page["logGroups"]) for page in pages] == [3, 1]

    errors = logs.exceptions
    for error, words, call, request in [
            (errors.ResourceAlreadyExistsException, "exists", logs.create_log_group, {}),
            (errors.InvalidParameterException, "kmsKeyId", logs.create_log_group,
             {"kmsKeyId": "key"}),
            (errors.InvalidParameterException, "retentionInDays", logs.put_retention_policy,
             {"retentionInDays": 0}),
            (errors.ResourceNotFoundException, "no stream", logs.get_log_events,
             {"logStreamName": "none"}),
            (errors.InvalidParameterException, "nextToken", logs.filter_log_events,
             {"nextToken": "junk"}),
            (errors.InvalidParameterException, "JSON", logs.filter_log_events,
             {"filterPattern": "{ $.a = 1 }"}),
            (errors.ClientError, "print the lines", logs.create_log_stream,
             {"logStreamName": "mine"})]:
        with pytest.raises(error, match=words):
            call(logGroupName="/ecs/api", **request)
    with pytest.raises(errors.InvalidParameterException, match="berth:max-mib"):
        logs.tag_resource(resourceArn=arn, tags={"berth:max-mib": "lots"})


def test_a_tasks_stream_is_whole_when_it_has_stopped_and_goes_with_its_group(berth, logs, host):
    task = berth.start(to_group("seq 25000; sleep 0.2; echo 'ERROR at the end' >&2"))
    berth.wait_for_task(task, "STOPPED")
    stream = {"logGroupName": "/ecs/api", "logStreamName": f"p/main/{task}"}

    # This is how Airflow reads: forward, until a token comes back unchanged.
    lines, token = [], {}
    while True:
        page = logs.get_log_events(**stream, startFromHead=True, **token)
        lines += messages(page)
        if page["nextForwardToken"] == token.get("nextToken"):
            break
        token = {"nextToken": page["nextForwardToken"]}
    assert lines == [*map(str, range(1, 25001)), "ERROR at the end"]
    assert messages(logs.get_log_events(**stream, limit=1)) == ["ERROR at the end"]
    [found] = logs.filter_log_events(logGroupName="/ecs/api", filterPattern="ERROR")["events"]
    [listed] = logs.describe_log_streams(logGroupName="/ecs/api")["logStreams"]
    assert found["logStreamName"] == listed["logStreamName"] == stream["logStreamName"]
    assert found["timestamp"] == listed["lastEventTimestamp"] <= found["ingestionTime"]
    assert logs.describe_log_groups()["logGroups"][0]["storedBytes"] > 0

    logs.delete_log_group(logGroupName="/ecs/api")
    wait_for(lambda: "no output" in berth("logs", task).stderr, "the output to go")
    # The host still has the container, and offers its output again.
    host.agent.restart()
    berth.wait_for_task(berth.start(definition(container("echo", "later")), "--queue"), "STOPPED")
    assert [group["logGroupName"] for group in logs.describe_log_groups()["logGroups"]] == [
        "/berth/default"]
    assert berth("logs", task).stdout == ""


def test_aws_logs_tail_follows_several_tasks(server, berth, logs, host, spawn, tmp_path):
    logs.create_log_group(logGroupName="/ecs/api")
    tail = spawn(require_tool("aws"), "logs", "tail", "/ecs/api", "--follow",
                 env=server.aws_environment(HOME=tmp_path, PYTHONUNBUFFERED=1))
    job = berth.register(to_group("for n in $(seq 80); do echo $n; sleep 0.1; done"))
    tasks = berth("run", job, "--count=2").stdout.split()

    def shown():
        return [[int(line.split()[2]) for line in tail.output().splitlines() if task in line]
                for task in tasks]
    wait_for(lambda: shown() == [list(range(1, 81))] * 2, shown)


def test_a_jobs_stream_has_the_name_that_batch_gives(server, berth, logs, host):
    berth("queue", "create", "main")
    own = {"logDriver": "awslogs",
           "options": {"awslogs-group": "lab", "awslogs-stream-prefix": "x"}}
    for group, fields in [("/aws/batch/job", {}), ("lab", {"logConfiguration": own})]:
        document = job_definition("echo", "trained")
        document["containerProperties"].update(fields)
        berth("job", "definition", "register", "-", stdin=json.dumps(document))
        [job] = berth.json("job", "submit", "work", "--wait")["jobs"]
        stream = job["container"]["logStreamName"]
        events = logs.get_log_events(logGroupName=group, logStreamName=stream)
        assert messages(events) == ["trained"]


def test_torchx_reads_the_log_of_its_job(server, berth, host, tmp_path):
    berth("queue", "create", "main")
    role = [{"name": "TORCHX_ROLE_NAME", "value": "trainer"},
            {"name": "TORCHX_ROLE_IDX", "value": "0"}]
    node = {"image": IMAGE, "command": ["seq", "3"], "environment": role, "resourceRequirements": [
        {"type": "VCPU", "value": "1"}, {"type": "MEMORY", "value": "32"}]}
    batch = server.boto3_client("batch")
    batch.register_job_definition(jobDefinitionName="train", type="multinode", nodeProperties={
        "numNodes": 1, "mainNode": 0,
        "nodeRangeProperties": [{"targetNodes": "0:0", "container": node}]})
    job = batch.submit_job(jobName="train", jobQueue="main", jobDefinition="train")["jobId"]
    wait_for(lambda: batch.describe_jobs(jobs=[job])["jobs"][0]["status"] == "SUCCEEDED", "its end")
    result = subprocess.run(
        [require_tool("torchx"), "log", "aws_batch://torchx/main:train/trainer/0"], cwd=tmp_path,
        env=server.aws_environment(HOME=tmp_path), capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert [line.split()[-1] for line in result.stdout.splitlines()] == ["1", "2", "3"]


@pytest.mark.parametrize("secured", [True])
def test_a_key_reads_only_its_own_clusters_streams_of_a_shared_group(server, start_fleet):
    tasks = {}
    for cluster in ("ours", "theirs"):
        berth = server.cli(cluster)
        berth("cluster", "create", cluster)
        start_fleet(cluster=cluster)
        output = [{"name": "BERTH_SIM_OUTPUT", "value": f"{cluster}\n"}]
        tasks[cluster] = berth.start(to_group("", "shared", environment=output))
        wait_for(lambda: berth("logs", tasks[cluster]).stdout, "its output")
    key = server.make_key("team", "deployer", "--cluster", "ours")
    logs = server.boto3_client("logs", key)

    wait_for(lambda: messages(logs.filter_log_events(logGroupName="shared")) == ["ours"], "a line")
    assert len(logs.describe_log_streams(logGroupName="shared")["logStreams"]) == 1
    with pytest.raises(logs.exceptions.ResourceNotFoundException):
        logs.get_log_events(logGroupName="shared", logStreamName=f"p/main/{tasks['theirs']}")
    with pytest.raises(logs.exceptions.ClientError, match="its clusters alone"):
        logs.delete_log_group(logGroupName="shared")
    assert server.cli("ours", key)("logs", tasks["theirs"], code=3).stdout == ""


@pytest.mark.parametrize("secured", [True])
def test_a_keys_limits_and_floods_cost_another_cluster_nothing(server, start_fleet):
    def write(cluster, lines):
        berth = server.cli(cluster)
        task = berth.start(definition(container(
            "sleep", "0", environment=[{"name": "BERTH_SIM_OUTPUT_LINES", "value": str(lines)}],
            logConfiguration={"logDriver": "awslogs", "options": {"awslogs-group": "taken"}})))
        berth.wait_for_task(task, "STOPPED")
        return lambda: berth("logs", task).stdout.count("\n")

    for cluster in ("ours", "theirs"):
        server.cli(cluster)("cluster", "create", cluster)
        start_fleet(cluster=cluster)
    logs = server.boto3_client("logs", server.make_key("team", "deployer", "--cluster", "ours"))
    for usual in ("/berth/theirs", "/aws/batch/job"):
        with pytest.raises(logs.exceptions.ClientError, match="its clusters alone"):
            logs.create_log_group(logGroupName=usual)
    logs.create_log_group(logGroupName="taken", tags={"berth:max-mib": "1"})

    theirs, ours = write("theirs", 200_000), write("ours", 200_000)
    wait_for(lambda: ours() < 200_000, "the cap")
    assert theirs() == 200_000
    logs.put_retention_policy(logGroupName="taken", retentionInDays=1)
    with pytest.raises(logs.exceptions.ClientError, match="its clusters alone"):
        logs.delete_log_group(logGroupName="taken")
