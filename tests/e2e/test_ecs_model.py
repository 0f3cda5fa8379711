"""Berth's schema, its replies and its compatibility page, against AWS's own model of ECS."""

import json
import re

import pytest

from harness import container, definition, wait_for
from harness.aws_model import Comparison, check_value, documented, load_model, raw_call

PAGE = "docs/reference/ecs-compatibility.md"


@pytest.fixture(scope="module")
def model():
    return load_model("ecs")


@pytest.fixture(scope="module")
def comparison(model, tmp_path_factory):
    return Comparison(model, tmp_path_factory.mktemp("buf"))


def call(server, operation, **request):
    return raw_call(server.url, request, {
        "Content-Type": "application/x-amz-json-1.1",
        "X-Amz-Target": f"AmazonEC2ContainerServiceV20141113.{operation}"})


def test_every_field_has_the_name_and_type_that_ecs_gives_it(comparison):
    assert (".berth.v1.Tmpfs", "Tmpfs") in comparison.seen
    assert not comparison.faults and not comparison.extra


def test_the_page_lists_exactly_the_fields_that_are_absent(comparison):
    assert set(documented(PAGE, "Absent fields")) == comparison.absent


def test_the_page_lists_exactly_the_values_that_are_refused(comparison):
    assert documented(PAGE, "Refused values") == comparison.refused


def test_the_page_says_of_every_operation_whether_it_is_served(model, comparison, server):
    actual = {}
    for operation in model["operations"]:
        lacking = f'does not serve "{operation}"' in call(server, operation).get("message", "")
        actual[operation] = "absent" if lacking else "served"
    assert documented(PAGE, "Operations") == actual
    assert {name for name in actual if actual[name] == "served"} == set(comparison.methods)


def test_the_page_gives_each_definition_field_the_treatment_that_it_gets(berth):
    secrets = [{"name": "KEY", "valueFrom": "arn:aws:ssm:us-east-1:000000000000:parameter/key"}]
    everything = definition(
        container(
            repositoryCredentials={"credentialsParameter": "arn"}, secrets=secrets,
            portMappings=[{"containerPort": 80, "name": "web", "appProtocol": "http"}],
            environmentFiles=[{"type": "s3", "value": "arn:aws:s3:::bucket/a.env"}],
            logConfiguration={"logDriver": "awslogs", "options": {
                "awslogs-group": "${GROUP}", "awslogs-datetime-format": "%Y",
                "awslogs-multiline-pattern": "^INFO"}},
            dockerSecurityOptions=["credentialspec:file://a.json"], versionConsistency="enabled",
            resourceRequirements=[{"type": "InferenceAccelerator", "value": "a"}],
            credentialSpecs=["credentialspec:arn:aws:s3:::bucket/a.json"]),
        container(name="router", memory=None, memoryReservation=32,
                  firelensConfiguration={"type": "fluentbit", "options": {
                      "config-file-type": "s3", "config-file-value": "arn:aws:s3:::bucket/a"}},
                  linuxParameters={"maxSwap": 64, "swappiness": 10},
                  logConfiguration={"logDriver": "splunk", "secretOptions": secrets}),
        taskRoleArn="arn", executionRoleArn="arn", requiresCompatibilities=["EXTERNAL"],
        networkMode="awsvpc", ephemeralStorage={"sizeInGiB": 30},
        proxyConfiguration={"containerName": "router"}, enableFaultInjection=True,
        inferenceAccelerators=[{"deviceName": "a", "deviceType": "eia2.medium"}],
        runtimePlatform={"operatingSystemFamily": "WINDOWS_SERVER_2022_CORE"},
        volumes=[
            {"name": "a", "efsVolumeConfiguration": {"fileSystemId": "fs-1"}},
            {"name": "b", "s3filesVolumeConfiguration": {"fileSystemArn": "arn"}},
            {"name": "c", "configuredAtLaunch": True},
            {"name": "d", "fsxWindowsFileServerVolumeConfiguration": {
                "fileSystemId": "fs-2", "rootDirectory": "share",
                "authorizationConfig": {"credentialsParameter": "arn", "domain": "a.test"}}}])
    notes = berth.json("definition", "register", "-", stdin=json.dumps(everything))["notes"]
    assert documented(PAGE, "Task definition fields") == {
        re.sub(r"^containerDefinitions\[\d+\]\.|\[\d+\]", "", note["field"]):
        note["treatment"].lower().replace("_", " ") for note in notes}


def checker(model, server):
    """Makes calls that must succeed, and whose reply must be one that the model allows."""
    def checked_call(operation, **request):
        reply = call(server, operation, **request)
        assert "__type" not in reply, reply
        check_value(model["shapes"], f"{operation}Response", reply, operation)
        return reply
    return checked_call


@pytest.fixture
def checked(model, server):
    return checker(model, server)


def test_replies_hold_only_what_the_model_allows(model, checked, start_fleet, berth):
    start_fleet(gpus=1, enis=1)
    tags = [{"key": "team", "value": "ml"}]
    checked("RegisterTaskDefinition", tags=tags, **definition(
        container(portMappings=[{"containerPort": 80}], healthCheck={"command": ["CMD", "true"]},
                  resourceRequirements=[{"type": "GPU", "value": "1"}]), networkMode="awsvpc"))
    started = checked("RunTask", taskDefinition="job", count=2, tags=tags,
                      networkConfiguration={"awsvpcConfiguration": {"subnets": ["subnet-a"]}})
    [task] = [task["taskArn"] for task in started["tasks"]]
    assert started["failures"]
    berth.wait_for_task(task, "RUNNING")
    checked("DescribeTasks", tasks=[task, "0" * 32], include=["TAGS"])
    checked("DescribeClusters", include=model["shapes"]["ClusterField"]["enum"])
    instances = checked("ListContainerInstances")["containerInstanceArns"]
    checked("DescribeContainerInstances", containerInstances=instances,
            include=["TAGS", "CONTAINER_INSTANCE_HEALTH"])
    checked("ListAttributes", targetType="container-instance")
    checked("ListAccountSettings", effectiveSettings=True)
    checked("StopTask", task=task)
    berth.wait_for_task(task, "STOPPED")
    checked("DescribeTasks", tasks=[task])
    checked("DeregisterTaskDefinition", taskDefinition="job:1")
    checked("DeleteTaskDefinitions", taskDefinitions=["job:1"])
    checked("DeregisterContainerInstance", containerInstance=instances[0])


def test_replies_about_services_hold_only_what_the_model_allows(checked, start_fleet, berth):
    start_fleet(enis=4)
    for command in ("serve", "false"):
        checked("RegisterTaskDefinition", **definition(
            container(command, portMappings=[{"containerPort": 80}]), networkMode="awsvpc"))
    checked("CreateService", serviceName="web", taskDefinition="job:1", desiredCount=1,
            networkConfiguration={"awsvpcConfiguration": {"subnets": ["subnet-a"]}},
            loadBalancers=[{"targetGroupArn": "web", "containerName": "main", "containerPort": 80}],
            serviceRegistries=[{"registryArn": "web"}], placementStrategy=[{"type": "random"}],
            deploymentConfiguration={
                "deploymentCircuitBreaker": {"enable": True, "rollback": True}},
            tags=[{"key": "berth:settle-seconds", "value": "1"}])

    def statuses():
        listed = checked("ListServiceDeployments", service="web")["serviceDeployments"]
        checked("DescribeServices", services=["web", "none"], include=["TAGS"])
        assert checked("DescribeServiceRevisions", serviceRevisionArns=[
            one["targetServiceRevisionArn"] for one in listed])["serviceRevisions"]
        described = checked("DescribeServiceDeployments", serviceDeploymentArns=[
            one["serviceDeploymentArn"] for one in listed])["serviceDeployments"]
        return [one["status"] for one in described]
    wait_for(lambda: statuses() == ["SUCCESSFUL"], "the first deployment")
    checked("UpdateService", service="web", taskDefinition="job:2")
    wait_for(lambda: statuses() == ["ROLLBACK_SUCCESSFUL", "SUCCESSFUL"], statuses)

    tasks = checked("ListTasks", serviceName="web")["taskArns"]
    checked("UpdateTaskProtection", tasks=tasks, protectionEnabled=True)
    assert checked("GetTaskProtection", tasks=tasks)["protectedTasks"][0]["protectionEnabled"]
    checked("UpdateContainerInstancesState", status="DRAINING",
            containerInstances=checked("ListContainerInstances")["containerInstanceArns"])
    checked("ListServices")
    checked("DeleteService", service="web", force=True)
    checked("DescribeTasks", tasks=tasks)


def test_replies_about_providers_hold_only_what_the_model_allows(model, groups, start_server):
    server = start_server({"instanceGroups": [groups.simulated("small")]})
    checked = checker(model, server)
    checked("CreateCapacityProvider", name="small", tags=[{"key": "team", "value": "ml"}],
            autoScalingGroupProvider={"autoScalingGroupArn": "small"})
    checked("UpdateCapacityProvider", name="small", autoScalingGroupProvider={})
    checked("PutClusterCapacityProviders", cluster="default", capacityProviders=["small"],
            defaultCapacityProviderStrategy=[{"capacityProvider": "small"}])
    assert len(checked("DescribeCapacityProviders", include=["TAGS"])["capacityProviders"]) == 3
    checked("PutClusterCapacityProviders", cluster="default", capacityProviders=[],
            defaultCapacityProviderStrategy=[])
    checked("DeleteCapacityProvider", capacityProvider="small")
    assert checked("DescribeCapacityProviders", capacityProviders=["small", "none"])["failures"]
