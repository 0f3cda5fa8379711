"""OpenTofu with the stock AWS provider, which reads everything back and forgives little."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, TOOLS, require_tool, wait_for

NO_CHANGES = 0  # The exit code of "plan -detailed-exitcode".


@pytest.fixture
def server_config(groups):
    return {"accountId": "012345678901",
            "subnets": [{"id": "subnet-a", "zone": "a", "cidr": "10.80.0.0/20"}],
            "instanceGroups": [
                groups.simulated("cpu", instanceType="m5.large", zones=["b"]),
                groups.simulated("gpu", instanceType="g4dn.xlarge", zones=["a"], idleSeconds=1)]}


@pytest.fixture
def tofu(server, tmp_path):
    program = require_tool("tofu")
    folder = shutil.copytree(Path(__file__).parent / "opentofu", tmp_path / "opentofu")
    shutil.copytree(ROOT / "examples/terraform", folder / "example")
    environment = server.aws_environment(HOME=tmp_path, TF_IN_AUTOMATION=1, TF_INPUT=0,
                                         TF_VAR_endpoint=server.url)

    def run(command, *words, code=0):
        result = subprocess.run([program, command, "-no-color", *words], cwd=folder, timeout=300,
                                env=environment, capture_output=True, text=True)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout
    run("init", f"-plugin-dir={TOOLS / 'plugins'}")
    return run


def check_scaling_from_zero(server, groups):
    """The example's GPU task launches nothing where it cannot run, and else one machine."""
    ecs = server.boto3_client()
    hopeless, served = (
        ecs.run_task(cluster=cluster, taskDefinition="train", networkConfiguration={
            "awsvpcConfiguration": {"subnets": ["subnet-a"]}})["tasks"][0]["taskArn"]
        for cluster in ("bare", "train"))

    assert server.cli().wait_for_task(served, "STOPPED")["containers"][0]["exitCode"] == 0
    wait_for(lambda: server.cli().json("group", "describe", "gpu")["group"]["size"] == 0, "zero")
    assert len(groups.calls("gpu", "launch")) == 1 and groups.machines("gpu") == []

    explanation = server.cli().json("explain", hopeless)
    assert explanation["verdict"] == "NEVER_FITS"
    assert {one["check"] for one in explanation["groups"][0]["shortfalls"]} >= {"GPU", "SUBNET"}
    assert groups.calls("cpu", "launch") == []
    ecs.stop_task(cluster="bare", task=hopeless)


# One run holds everything, since the provider pauses for 10 s at each change to a cluster.
def test_apply_plan_update_and_destroy(tofu, server, ecs, groups, start_fleet):
    def rollouts():
        services = ecs.describe_services(services=["web", "logs"])["services"]
        return [(one["taskDefinition"].split("/")[1], one["rolloutState"], one["runningCount"])
                for service in services for one in service["deployments"]]

    start_fleet(count=3)
    tofu("apply", "-auto-approve")
    assert rollouts() == [("web:1", "COMPLETED", 2), ("fluent:1", "COMPLETED", 3)]
    assert json.loads(tofu("output", "-json", "account")) == "012345678901"
    tofu("plan", "-detailed-exitcode", code=NO_CHANGES)
    check_scaling_from_zero(server, groups)
    server.cli()("job", "submit", "echo", "--queue", "jobs", "--wait", "--", "sleep", "0")

    # A definition with six variables and no mountPoints keeps the order that it was given.
    [web] = ecs.describe_task_definition(
        taskDefinition="web")["taskDefinition"]["containerDefinitions"]
    assert [variable["name"] for variable in web["environment"]] == [
        "ZONE", "APP", "MODE", "B", "YEAR", "EMPTY"]
    assert web["mountPoints"] == []

    changes = ["-var=team=research", "-var=insights=enabled", "-var=release=2"]
    # Seven of the changes are the new tag on three groups, two rules, a secret and a parameter.
    assert "2 added, 15 changed, 2 destroyed" in tofu("apply", "-auto-approve", *changes)
    assert rollouts() == [("web:2", "COMPLETED", 2), ("fluent:2", "COMPLETED", 3)]
    tofu("plan", "-detailed-exitcode", *changes, code=NO_CHANGES)
    [cluster] = ecs.describe_clusters(clusters=["prod"], include=["TAGS", "SETTINGS"])["clusters"]
    assert cluster["tags"] == [{"key": "research", "value": "owner"}]
    assert cluster["settings"] == [{"name": "containerInsights", "value": "enabled"}]

    tofu("destroy", "-auto-approve", *changes)
    assert ecs.describe_clusters(clusters=["prod"])["clusters"][0]["status"] == "INACTIVE"
    assert ecs.list_task_definitions()["taskDefinitionArns"] == []
    assert ecs.list_services()["serviceArns"] == ecs.list_tasks()["taskArns"] == []
    assert [one["name"] for one in ecs.describe_capacity_providers()["capacityProviders"]] == [
        "FARGATE", "FARGATE_SPOT"]
    batch = server.boto3_client("batch")
    assert batch.describe_compute_environments()["computeEnvironments"] == []
    assert batch.describe_job_queues()["jobQueues"] == []
    assert server.boto3_client("logs").describe_log_groups()["logGroups"] == []
