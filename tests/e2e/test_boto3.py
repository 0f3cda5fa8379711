"""boto3 against the server and simulated instances."""

import datetime
import json

import pytest

from harness import container, definition

ARN = "arn:aws:ecs:us-east-1:000000000000"
BRISK = {"Delay": 0.05, "MaxAttempts": 1200}
NETWORK = {"awsvpcConfiguration": {"subnets": ["subnet-1"], "securityGroups": ["sg-1"],
                                   "assignPublicIp": "ENABLED"}}


def tags(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def pages(ecs, operation, key, size, **request):
    paginator = ecs.get_paginator(operation)
    return [page[key] for page in paginator.paginate(PaginationConfig={"PageSize": size}, **request)
            if page[key]]


def run(ecs, **request):
    reply = ecs.run_task(taskDefinition="job", **request)
    assert reply["failures"] == []
    return [task["taskArn"] for task in reply["tasks"]]


def wait(ecs, waiter, tasks):
    ecs.get_waiter(waiter).wait(tasks=tasks, WaiterConfig=BRISK)
    return ecs.describe_tasks(tasks=tasks)["tasks"]


def test_waiters_follow_a_task_from_start_to_stop(ecs, start_fleet):
    start_fleet()
    ecs.register_task_definition(**definition())
    tasks = run(ecs, startedBy="deploy")
    [running] = wait(ecs, "tasks_running", tasks)
    assert running["taskArn"].startswith(f"{ARN}:task/default/")
    assert "exitCode" not in running["containers"][0]
    age = datetime.datetime.now(datetime.timezone.utc) - running["createdAt"]
    assert datetime.timedelta(0) <= age < datetime.timedelta(minutes=5)

    ecs.stop_task(task=tasks[0].rsplit("/", 1)[1], reason="done")
    [stopped] = wait(ecs, "tasks_stopped", tasks)
    assert (stopped["stopCode"], stopped["stoppedReason"]) == ("UserInitiated", "done")
    assert stopped["createdAt"] <= stopped["startedAt"] <= stopped["stoppedAt"]
    assert ecs.list_tasks(desiredStatus="STOPPED")["taskArns"] == tasks


@pytest.mark.parametrize("command, code", [(["sleep", "0"], 0), (["false"], 1)])
def test_an_exit_code_is_reported_even_when_it_is_zero(ecs, start_fleet, command, code):
    start_fleet()
    ecs.register_task_definition(**definition())
    tasks = run(ecs, overrides={"containerOverrides": [{"name": "main", "command": command}]})
    [task] = wait(ecs, "tasks_stopped", tasks)
    assert task["containers"][0]["exitCode"] == code


def test_paginators_yield_everything_once(ecs, start_fleet):
    start_fleet(count=3, attributes={"rack": "a"})
    for name in "abc":
        ecs.create_cluster(clusterName=name)
        ecs.register_task_definition(**definition(family=name))
        ecs.register_task_definition(**definition())
    tasks = run(ecs, count=5)

    assert pages(ecs, "list_clusters", "clusterArns", 3) == [
        [f"{ARN}:cluster/{name}" for name in "abc"], [f"{ARN}:cluster/default"]]
    assert pages(ecs, "list_task_definition_families", "families", 2) == [["a", "b"], ["c", "job"]]
    assert pages(ecs, "list_task_definitions", "taskDefinitionArns", 2, familyPrefix="job",
                 sort="DESC") == [[f"{ARN}:task-definition/job:{number}" for number in numbers]
                                  for numbers in [(3, 2), (1,)]]
    assert sorted(sum(pages(ecs, "list_tasks", "taskArns", 2), [])) == sorted(tasks)
    instances = pages(ecs, "list_container_instances", "containerInstanceArns", 1)
    assert len(instances) == len(set(sum(instances, []))) == 3
    racks = pages(ecs, "list_attributes", "attributes", 2, targetType="container-instance",
                  attributeName="rack")
    assert {rack["targetId"] for rack in sum(racks, [])} == set(sum(instances, []))
    with pytest.raises(ecs.exceptions.InvalidParameterException, match="nextToken"):
        ecs.list_tasks(nextToken="not ours")


def test_errors_arrive_as_the_exceptions_that_ecs_raises(ecs, start_fleet):
    errors = ecs.exceptions
    with pytest.raises(errors.ClusterNotFoundException, match="nowhere") as raised:
        ecs.list_tasks(cluster="nowhere")
    assert raised.value.response["ResponseMetadata"]["RequestId"]
    with pytest.raises(errors.ClientException, match="ghost"):
        ecs.describe_task_definition(taskDefinition="ghost:1")
    with pytest.raises(errors.ClientException, match=r"containerDefinitions\[0\]\.memory"):
        ecs.register_task_definition(**definition({"name": "main", "image": "busybox"}))
    with pytest.raises(errors.InvalidParameterException, match="desiredStatus.*SLEEPING"):
        ecs.list_tasks(desiredStatus="SLEEPING")
    with pytest.raises(errors.UnsupportedFeatureException, match="ExecuteCommand"):
        ecs.execute_command(task="a", command="sh", interactive=True)
    with pytest.raises(errors.ClientError, match="limited to 1,048,576 bytes"):
        ecs.register_task_definition(**definition(container("x" * 2_000_000)))
    start_fleet()
    with pytest.raises(errors.ClusterContainsContainerInstancesException):
        ecs.delete_cluster(cluster="default")


def test_unknown_names_are_missing_failures(ecs):
    unknown = "0" * 32
    for reply, arn in [
        (ecs.describe_clusters(clusters=["default", "gone"]), "cluster/gone"),
        (ecs.describe_tasks(tasks=[unknown]), f"task/default/{unknown}"),
        (ecs.describe_container_instances(containerInstances=[unknown]),
         f"container-instance/default/{unknown}"),
    ]:
        assert [(failure["arn"], failure["reason"]) for failure in reply["failures"]] == [
            (f"{ARN}:{arn}", "MISSING")]


def test_a_revision_goes_by_arn_number_or_family(ecs):
    first, second = (ecs.register_task_definition(**definition())["taskDefinition"] for _ in "12")

    def described(name):
        return ecs.describe_task_definition(taskDefinition=name)["taskDefinition"]
    assert described(first["taskDefinitionArn"]) == described("job:1") == first
    assert described("job") == second
    ecs.deregister_task_definition(taskDefinition="job:2")
    assert described("job") == first
    assert described("job:2")["status"] == "INACTIVE"


def test_a_definition_comes_back_as_given_plus_defaults(ecs):
    given = container(environment=[{"name": name, "value": ""} for name in "ZAM"],
                      portMappings=[{"containerPort": 80}], privileged=False)
    ecs.register_task_definition(**definition(given))
    described = ecs.describe_task_definition(taskDefinition="job")["taskDefinition"]
    assert described["containerDefinitions"] == [{
        **given, "essential": True, "mountPoints": [], "volumesFrom": [], "systemControls": [],
        "portMappings": [{"containerPort": 80, "hostPort": 0, "protocol": "tcp"}]}]


def test_every_kind_of_resource_takes_tags(ecs, start_fleet):
    start_fleet()
    first = tags(a="1", b="2")
    [instance] = ecs.list_container_instances()["containerInstanceArns"]
    ecs.tag_resource(resourceArn=instance, tags=first)
    cluster = ecs.create_cluster(clusterName="tagged", tags=first)["cluster"]["clusterArn"]
    ecs.register_task_definition(**definition(tags=first))
    revision = f"{ARN}:task-definition/job:1"
    [task] = run(ecs, propagateTags="TASK_DEFINITION")

    for arn, describe in {
        cluster: lambda **more: ecs.describe_clusters(clusters=[cluster], **more)["clusters"][0],
        revision: lambda **more: ecs.describe_task_definition(taskDefinition=revision, **more),
        task: lambda **more: ecs.describe_tasks(tasks=[task], **more)["tasks"][0],
        instance: lambda **more: ecs.describe_container_instances(
            containerInstances=[instance], **more)["containerInstances"][0],
    }.items():
        assert ecs.list_tags_for_resource(resourceArn=arn)["tags"] == first
        ecs.tag_resource(resourceArn=arn, tags=tags(b="", c="3"))
        ecs.untag_resource(resourceArn=arn, tagKeys=["a", "absent"])
        assert describe(include=["TAGS"])["tags"] == tags(b="", c="3")
        assert describe()["tags"] == []


def test_a_clusters_optional_parts_come_when_included(ecs):
    settings = [{"name": "containerInsights", "value": "enabled"}]
    configuration = {"executeCommandConfiguration": {"logging": "NONE"}}
    ecs.create_cluster(clusterName="c", settings=settings, configuration=configuration)
    [plain] = ecs.describe_clusters(clusters=["c"])["clusters"]
    assert (plain["settings"], plain["statistics"], plain.get("configuration")) == ([], [], None)
    [full] = ecs.describe_clusters(
        clusters=["c"], include=["SETTINGS", "STATISTICS", "CONFIGURATIONS"])["clusters"]
    assert (full["settings"], full["configuration"]) == (settings, configuration)
    assert {"name": "runningEC2TasksCount", "value": "0"} in full["statistics"]


def test_an_account_setting_overrides_the_default_until_it_is_deleted(ecs):
    def effective():
        [setting] = ecs.list_account_settings(name="awsvpcTrunking", effectiveSettings=True,
                                              principalArn=user)["settings"]
        return setting["value"]
    user = "arn:aws:iam::000000000000:user/ci"
    assert effective() == "disabled"
    ecs.put_account_setting_default(name="awsvpcTrunking", value="enabled")
    assert effective() == "enabled"
    ecs.put_account_setting(name="awsvpcTrunking", value="disabled", principalArn=user)
    assert effective() == "disabled"
    ecs.delete_account_setting(name="awsvpcTrunking", principalArn=user)
    assert effective() == "enabled"
    assert sum(pages(ecs, "list_account_settings", "settings", 2, effectiveSettings=True), []) == (
        ecs.list_account_settings(effectiveSettings=True)["settings"])


def test_a_client_token_repeats_its_tasks_and_refuses_another_request(ecs, start_fleet):
    # Debian's boto3 is older than RunTask's clientToken, so it is added on the way out.
    def add_token(params, **_):
        params["body"] = json.dumps({**json.loads(params["body"]), "clientToken": "once"}).encode()
    ecs.meta.events.register("before-call.ecs.RunTask", add_token)
    start_fleet()
    ecs.register_task_definition(**definition())
    tasks = run(ecs, count=2)
    assert run(ecs, count=2) == tasks
    with pytest.raises(ecs.exceptions.ClientError, match="ConflictException"):
        run(ecs, count=3)
    assert sorted(ecs.list_tasks()["taskArns"]) == sorted(tasks)


@pytest.mark.parametrize("server_config", [{"region": "eu-west-3", "accountId": "012345678901"}])
def test_the_region_and_the_account_are_settings(server, ecs):
    assert ecs.list_clusters()["clusterArns"] == [
        "arn:aws:ecs:eu-west-3:012345678901:cluster/default"]
    assert server.boto3_client("sts").get_caller_identity()["Account"] == "012345678901"


@pytest.mark.parametrize("choice, echo", [
    ({"launchType": "FARGATE", "platformVersion": "1.4.0"},
     {"launchType": "FARGATE", "platformVersion": "1.4.0"}),
    ({"launchType": "EXTERNAL"}, {"launchType": "EXTERNAL"}),
    ({"capacityProviderStrategy": [{"capacityProvider": "FARGATE", "weight": 1}]},
     {"capacityProviderName": "FARGATE"}),
    ({"capacityProviderStrategy": [{"capacityProvider": "FARGATE_SPOT", "weight": 1}]},
     {"capacityProviderName": "FARGATE_SPOT"}),
])
def test_fargate_and_external_mean_any_instance(ecs, berth, start_fleet, choice, echo):
    berth("security-group", "create", "sg-1")
    start_fleet(enis=1)
    ecs.register_task_definition(**definition(
        networkMode="awsvpc", requiresCompatibilities=["FARGATE"], cpu="1 vCPU", memory="2GB"))
    [task] = wait(ecs, "tasks_running", run(ecs, networkConfiguration=NETWORK, **choice))
    assert echo.items() <= task.items()
    assert (task["cpu"], task["memory"]) == ("1024", "2048")
    assert [task["containerInstanceArn"]] == ecs.list_container_instances()["containerInstanceArns"]


def test_a_task_with_an_efs_volume_registers_and_is_refused_by_name_when_run(ecs, start_fleet):
    start_fleet()
    ecs.register_task_definition(**definition(
        volumes=[{"name": "data", "efsVolumeConfiguration": {"fileSystemId": "fs-1"}}]))
    with pytest.raises(ecs.exceptions.ClientException, match="efsVolumeConfiguration.*data"):
        run(ecs)
    assert ecs.list_tasks()["taskArns"] == []


def test_a_task_that_has_no_room_fails_unless_its_tag_says_to_wait(ecs, start_fleet):
    start_fleet(memory=1024)
    ecs.register_task_definition(**definition(container(memory=2048)))
    refused = ecs.run_task(taskDefinition="job")
    assert (refused["tasks"], refused["failures"][0]["reason"]) == ([], "RESOURCE:MEMORY")

    tasks = run(ecs, tags=[{"key": "berth:wait", "value": "true"}])
    assert ecs.describe_tasks(tasks=tasks)["tasks"][0]["lastStatus"] == "PROVISIONING"
    start_fleet(memory=4096)
    wait(ecs, "tasks_running", tasks)


def test_a_waiting_task_says_why_until_it_is_placed(ecs, start_fleet):
    def reasons(response):
        return [task["containers"][0].get("reason", "") for task in response["tasks"]]

    start_fleet(memory=1024)
    ecs.register_task_definition(**definition(container(memory=1000)))
    started = ecs.run_task(taskDefinition="job", count=12,
                           tags=[{"key": "berth:wait", "value": "true"}])
    tasks = [task["taskArn"] for task in started["tasks"]]
    why = "memory (needs 1,000 MiB; 24 of 1,024 free)"
    assert [why in reason for reason in reasons(started)] == [False] + 11 * [True]
    placed, *explained, last = reasons(ecs.describe_tasks(tasks=tasks))
    assert placed == "" and all(why in reason for reason in explained)
    assert "Describe this task by itself" in last
    assert why in reasons(ecs.describe_tasks(tasks=tasks[-1:]))[0]

    start_fleet(memory=16384)
    wait(ecs, "tasks_running", tasks)
    assert not any(reasons(ecs.describe_tasks(tasks=tasks)))


def create_service(ecs, name="web", **request):
    settings = tags(**{"berth:settle-seconds": "0", "berth:deregistration-seconds": "0"})
    return ecs.create_service(serviceName=name, taskDefinition="job", tags=settings, **request)


def wait_for_service(ecs, waiter="services_stable"):
    ecs.get_waiter(waiter).wait(services=["web"], WaiterConfig=BRISK)
    return ecs.describe_services(services=["web"])["services"][0]


def test_waiters_follow_a_service_from_creation_to_deletion(ecs, start_fleet):
    start_fleet(count=2)
    ecs.register_task_definition(**definition())
    create_service(ecs, desiredCount=3)
    [deployment] = wait_for_service(ecs)["deployments"]
    tasks = ecs.describe_tasks(tasks=ecs.list_tasks(serviceName="web")["taskArns"])["tasks"]
    assert [(task["group"], task["startedBy"]) for task in tasks] == [
        ("service:web", deployment["id"])] * 3
    assert ecs.list_services()["serviceArns"] == [f"{ARN}:service/default/web"]

    with pytest.raises(ecs.exceptions.InvalidParameterException):
        ecs.delete_service(service="web")
    ecs.update_service(service="web", desiredCount=0)
    ecs.delete_service(service="web")
    assert wait_for_service(ecs, "services_inactive")["runningCount"] == 0
    with pytest.raises(ecs.exceptions.ServiceNotActiveException):
        ecs.update_service(service="web", desiredCount=1)
    with pytest.raises(ecs.exceptions.ServiceNotFoundException):
        ecs.update_service(service="other", desiredCount=1)


def test_an_update_empties_a_list_that_is_given_empty_and_keeps_one_that_is_not(ecs, start_fleet):
    start_fleet()
    ecs.register_task_definition(**definition(container(portMappings=[{"containerPort": 80}])))
    constraints = [{"type": "distinctInstance"}]
    create_service(ecs, desiredCount=0, placementConstraints=constraints, loadBalancers=[
        {"targetGroupArn": "web", "containerName": "main", "containerPort": 80}])
    service = ecs.update_service(service="web", loadBalancers=[])["service"]
    assert (service["loadBalancers"], service["placementConstraints"]) == ([], constraints)


def test_a_drain_moves_replicas_and_then_stops_the_daemon(ecs, start_fleet):
    start_fleet()
    ecs.register_task_definition(**definition())
    create_service(ecs, "logs", schedulingStrategy="DAEMON")
    create_service(ecs, desiredCount=1)
    wait_for_service(ecs)
    tasks = ecs.list_tasks()["taskArns"]
    old = ecs.list_container_instances()["containerInstanceArns"]
    start_fleet()
    ecs.update_container_instances_state(containerInstances=old, status="DRAINING")
    stopped = {task["group"]: task for task in wait(ecs, "tasks_stopped", tasks)}
    assert stopped["service:web"]["stoppedAt"] <= stopped["service:logs"]["stoppingAt"]
    assert wait_for_service(ecs)["runningCount"] == 1
    assert ecs.list_container_instances(status="DRAINING")["containerInstanceArns"] == old
