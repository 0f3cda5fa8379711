"""The commands for services and drains, against a real server and simulated instances."""

import json
import re
import signal

import pytest

from harness import BERTH, container, definition, require_shared, rows, wait_for, words

AT_ONCE = ["--settle-time=0", "--deregistration-delay=0"]
HEALTHY = {"command": ["CMD", "true"]}


def web(*command, **fields):
    return definition(container(*command, **fields), family="web")


def service(berth, name="web"):
    return berth.json("service", "describe", name)["services"][0]


def tasks_of(berth, name="web"):
    return berth.json("task", "list", "--status=active", "--service", name)["tasks"]


def statuses(berth):
    return {row["HOST"]: row["STATUS"] for row in rows(berth("instance", "list").stdout)}


@pytest.fixture
def background(berth, spawn):
    return lambda *command: spawn(BERTH, *command, name="cli", env=berth.env)


@pytest.fixture
def hosts(berth, start_fleet):
    """The names of two instances of 1,024 MiB, each with a task of the steady service "web"."""
    start_fleet(count=2, memory=1024)
    berth("service", "create", "web", berth.register(web(healthCheck=HEALTHY)), "--count=2",
          "--wait")
    return [task["ec2InstanceId"] for task in tasks_of(berth)]


def test_a_service_is_listed_scaled_tagged_and_deleted(berth, hosts):
    berth.start(definition())
    [row] = rows(berth("service", "list").stdout)
    assert (row["NAME"], row["STATUS"], row["RUNNING"]) == ("web", "STEADY", "2")
    assert re.search(r"Services +1 steady", berth("status").stdout)
    described = words(berth("service", "describe", "web").stdout)
    assert "PRIMARY COMPLETED web:1" in described and "has reached a steady state" in described

    berth("service", "scale", "web", 3)
    wait_for(lambda: service(berth)["runningCount"] == 3, "a third task")
    assert len(tasks_of(berth)) == 3
    assert "team  ml" in berth("tag", "add", "service/web", "team=ml").stdout

    assert berth("service", "delete", "web", code=None).returncode != 0
    berth("service", "delete", "web", "--force")
    wait_for(lambda: service(berth)["status"] == "INACTIVE", "the service to go")
    berth("service", "describe", "other", code=3)
    berth("service", "scale", "other", 1, code=3)


def test_flags_become_fields_and_tags(berth):
    berth.register(web(portMappings=[{"containerPort": 80}, {"containerPort": 9090}]))
    assert "main:80, main:9090" in berth(
        "service", "create", "proxy", "web", "--target-group=edge", code=2).stderr
    berth("service", "create", "proxy", "web", "--daemon", "--drain=with-tasks", "--after=logs",
          "--after=dns", "--no-gate", "--overlap", "--settle-time=1m", "--deregistration-delay=0",
          "--target-group=edge=80", "--registry=metrics=main:9090", "--min-healthy-percent=50",
          "--circuit-breaker=rollback", "--grace-period=30s")
    created = service(berth, "proxy")
    assert {tag["key"]: tag["value"] for tag in created["tags"]} == {
        "berth:drain": "with-tasks", "berth:after": "logs dns", "berth:gate": "false",
        "berth:overlap": "true", "berth:settle-seconds": "60", "berth:deregistration-seconds": "0"}
    assert created["loadBalancers"] == [
        {"targetGroupArn": "edge", "containerName": "main", "containerPort": 80}]
    assert created["serviceRegistries"] == [
        {"registryArn": "metrics", "containerName": "main", "containerPort": 9090}]
    limits = created["deploymentConfiguration"]
    assert (limits["minimumHealthyPercent"], limits["maximumPercent"]) == (50, 100)
    assert limits["deploymentCircuitBreaker"] == {"enable": True, "rollback": True}
    assert created["healthCheckGracePeriodSeconds"] == 30


def test_a_flag_overrides_the_file_and_the_file_overrides_the_environment(berth):
    berth.register(web())
    berth("cluster", "create", "staging")
    file = "{cluster: staging, serviceName: web, taskDefinition: web, desiredCount: 0}"
    created = berth.json("service", "create", "-f", "-", stdin=file,
                         env={"BERTH_CLUSTER": "default"})["service"]
    assert created["serviceArn"].endswith("/staging/web")
    assert berth.json("explain", created["serviceArn"])["summary"]
    created = berth.json("service", "create", "api", "-f", "-", "--cluster=default", "--count=2",
                         stdin=file)["service"]
    assert created["serviceArn"].endswith("/default/api") and created["desiredCount"] == 2


def test_collected_service_files_are_accepted_or_refused_by_name(berth):
    folder = require_shared("data/definitions")

    def create(name, code=0):
        given = json.loads((folder / name).read_bytes())
        containers = [container(name=group["containerName"],
                                portMappings=[{"containerPort": group["containerPort"]}])
                      for group in given.get("loadBalancers", [])]
        network = {"networkMode": "awsvpc"} if "networkConfiguration" in given else {}
        berth("cluster", "create", given.get("cluster", "default"))
        vpc = given.get("networkConfiguration", {}).get("awsvpcConfiguration", {})
        for group in vpc.get("securityGroups", []):
            berth("security-group", "create", group)
        return given, berth("service", "create", given.get("serviceName", "part"),
                            berth.register(definition(*containers, **network)),
                            "--file", folder / name, "--output=json", code=code)

    for name in ("svc-daemon.json", "svc-three-target-groups.json"):
        given, result = create(name)
        created = json.loads(result.stdout)["service"]
        assert created["schedulingStrategy"] == given["schedulingStrategy"]
        assert created["loadBalancers"] == given.get("loadBalancers", [])
    assert "alarms" in create("svcpart-ecspresso-alarms.json", code=2)[1].stderr


def test_deploy_wait_succeeds_when_the_new_revision_has_replaced_the_old(berth, hosts):
    berth.register(web(healthCheck=HEALTHY))
    result = berth("service", "deploy", "web", "web", "--wait", "--output=json")
    assert json.loads(result.stdout)["serviceDeployments"][0]["status"] == "SUCCESSFUL"
    assert result.stderr.endswith("web:2 is deployed.\n")
    assert [task["taskDefinitionArn"][-5:] for task in tasks_of(berth)] == ["web:2"] * 2


def test_deploy_wait_fails_although_the_service_is_stable_after_a_rollback(berth, hosts):
    result = berth("service", "deploy", "web", berth.register(web("false")),
                   "--circuit-breaker=rollback", "--wait", code=1)
    assert "web:2 failed, and was rolled back" in result.stderr
    [row] = rows(berth("service", "list").stdout)
    assert (row["STATUS"], row["DEFINITION"], row["RUNNING"]) == ("STEADY", "web:1", "2")


def test_deploy_wait_fails_when_the_circuit_breaker_only_stops_it(berth, hosts):
    result = berth("service", "deploy", "web", berth.register(web("false")),
                   "--circuit-breaker=on", "--wait", code=1)
    assert "web:2 was not deployed" in result.stderr
    assert berth.json("explain", "web")["verdict"] == "FAILED"


def test_deploy_wait_says_what_blocks_it_and_outlasts_a_restart(
        berth, server, hosts, background, start_fleet):
    large = berth.register(web(memory=2048, healthCheck=HEALTHY))
    waiter = background("service", "deploy", "web", large, "--wait")
    waiter.wait_for_log(r"(?s)  - .*2,?048\s+MiB")
    deployment = re.search(r"ecs-svc/\d+", waiter.log())[0]
    for subject in ("web", "service/web", service(berth)["serviceArn"], deployment):
        explanation = berth.json("explain", subject)
        assert explanation["verdict"] == "NEVER_FITS"
    text = words(berth("explain", "web").stdout)
    assert text.startswith(f"Service web is rolling out {deployment}")
    assert text.count(explanation["blockers"][0]) == 1

    server.kill()
    waiter.wait_for_log("lost the connection to the server")
    server.start()
    berth.wait_for_instances(2)
    start_fleet()
    assert waiter.wait() == 0


def test_deploy_wait_fails_when_another_deployment_overtakes_it(berth, hosts, background):
    waiter = background("service", "deploy", "web", berth.register(web(memory=2048)), "--wait")
    waiter.wait_for_log("0 of 2 running")
    berth("service", "deploy", "web", "web:1", "--wait")
    assert waiter.wait() == 1
    assert "overtaken" in waiter.log()


def test_an_interrupted_wait_leaves_the_deployment_going(berth, hosts, background):
    waiter = background("service", "deploy", "web", berth.register(web(memory=2048)), "--wait")
    waiter.wait_for_log("0 of 2 running")
    assert waiter.stop(signal.SIGINT) == 130
    assert service(berth)["deployments"][0]["rolloutState"] == "IN_PROGRESS"


def test_drain_wait_names_a_protected_task_and_ends_when_the_host_is_empty(
        berth, hosts, background):
    berth("service", "create", "logs", berth.register(definition()), "--daemon", *AT_ONCE, "--wait")
    task = tasks_of(berth)[0]["taskArn"].rsplit("/")[-1][:8]
    assert "is protected until" in berth("task", "protect", task, "--for=1h").stdout
    waiter = background("instance", "drain", hosts[0], "--wait")
    waiter.wait_for_log(r"(?s)  - .*protect")
    assert statuses(berth) == {hosts[0]: "DRAINING", hosts[1]: "ACTIVE"}
    assert re.search(r"Draining +1 instance", berth("status").stdout)
    arn = berth.task(task)["containerInstanceArn"]
    for subject in (hosts[0], arn, arn.rsplit("/")[-1][:8]):
        assert task in " ".join(berth.json("explain", subject)["blockers"])

    berth("task", "unprotect", task)
    assert waiter.wait() == 0
    assert statuses(berth)[hosts[0]] == "DRAINED"
    assert "Drain completed" in berth("instance", "describe", hosts[0]).stdout
    assert berth.json("task", "list", "--status=active", "--instance", hosts[0])["tasks"] == []


def test_drain_wait_fails_when_the_drain_is_cancelled_or_abandoned(berth, hosts, background):
    task = berth.start(definition(), "--instance", hosts[0])
    waiter = background("instance", "drain", hosts[0], "--wait")
    waiter.wait_for_log("Draining 1 instance")
    berth("instance", "activate", hosts[0])
    assert waiter.wait() == 1

    result = berth("instance", "drain", hosts[0], "--wait", "--deadline=1s", code=1)
    assert "was not drained, and is active" in result.stderr and "deadline" in result.stderr
    assert berth.task(task)["lastStatus"] == "RUNNING"

    berth("instance", "drain", hosts[0], "--wait", "--deadline=1s", "--on-deadline=force")
    assert berth.task(task)["lastStatus"] == "STOPPED"


def test_a_cordon_keeps_new_work_off_and_moves_nothing(berth, hosts):
    before = tasks_of(berth)
    berth("instance", "cordon", *hosts)
    assert set(statuses(berth).values()) == {"CORDONED"}
    fields, resources = berth("status").stdout.split("\n\n")
    assert "2 connected, 2 cordoned" in fields
    assert {row["FREE"] for row in rows(resources)} == {"0"} and "UNAVAILABLE" in resources
    berth("run", "web", code=5)
    berth("instance", "uncordon", hosts[1])
    assert berth.task(berth.start("web"))["ec2InstanceId"] == hosts[1]
    assert tasks_of(berth) == before


def test_uncordon_says_what_ends_a_drain(berth, hosts):
    berth("instance", "drain", hosts[0])
    [note] = berth("instance", "uncordon", *hosts).stderr.splitlines()
    assert note.startswith(f"{hosts[0]} takes no tasks until `berth instance activate ")
    berth(*note.split("`")[1].split()[1:])
    assert set(statuses(berth).values()) == {"ACTIVE"}


def test_explain_says_when_nothing_has_the_name(berth):
    assert "no service, task or instance" in berth("explain", "nothing", code=3).stderr
    berth("explain", "ecs-svc/1", code=3)
