"""Security groups between real containers, on two hosts that are network namespaces."""

import os

import pytest

from harness import container, definition, missing, require_docker, wait_for
from harness.lan import two_hosts

SERVE = "echo hello >/tmp/index.html; httpd -h /tmp -p 81; exec httpd -f -h /tmp -p 80"


@pytest.fixture(scope="module")
def lan(tmp_path_factory):
    require_docker()
    if not os.path.exists("/usr/lib/cni/ptp"):
        missing("needs containernetworking-plugins; run scripts/test")
    with two_hosts(tmp_path_factory.mktemp("hosts")) as both:
        yield both


@pytest.fixture
def server_config():
    return {"subnets": [{"id": "a", "cidr": "10.80.0.0/24"}, {"id": "b", "cidr": "10.81.0.0/24"}]}


@pytest.fixture
def hosts(lan, tmp_path):
    for host in lan[1]:
        host.reset(tmp_path)
    return lan[1]


class Task:
    """A running task that serves ports 80 and 81."""

    def __init__(self, berth, host, *groups, subnet="a", script=SERVE):
        self.host = host
        self.id = berth.start(
            definition(container("sh", "-c", script, stopTimeout=0), networkMode="awsvpc"),
            "--subnet", subnet, "--instance", host.name,
            *(f"--security-group={group}" for group in groups))
        [main] = berth.wait_for_task(self.id, "RUNNING")["containers"]
        self.address = main["networkInterfaces"][0]["privateIpv4Address"]
        self._container = main["runtimeId"]

    def fetch(self, url):
        return self.host.docker("exec", self._container, "sh", "-c",
                                f"timeout 2 wget -qO- {url}", check=False)

    def reaches(self, other, port=80):
        return self.fetch(f"{other.address}:{port}") == "hello"


def join(server, hosts, clusters=("default", "default")):
    for host, cluster in zip(hosts, clusters):
        server.cli()("cluster", "create", cluster)
        host.start_agent(server, "--pull=prefer-cached", cluster=cluster)


def create(berth, *names):
    for name in names:
        berth("security-group", "create", name)


def test_only_what_a_rule_allows_gets_in_and_rules_follow_tasks(hosts, server, berth):
    join(server, hosts)
    create(berth, "db", "web", "other")
    berth("security-group", "allow", "db", "--from", "web", "--port", "80")
    db = Task(berth, hosts[0], "db")
    for host in hosts:
        web, other = Task(berth, host, "web"), Task(berth, host, "other")
        wait_for(lambda: web.reaches(db), "the database to serve")
        assert not web.reaches(db, 81) and not other.reaches(db)
    assert not db.reaches(web)
    assert hosts[0].run("busybox", "timeout", "2", "wget", "-qO-", db.address, check=False) == ""

    berth("security-group", "allow", "db", "--from", other.address, "--port", "80-81")
    wait_for(lambda: other.reaches(db, 81), "the new rule")
    berth("security-group", "revoke", "db", "--from", "web", "--port", "80")
    wait_for(lambda: not web.reaches(db), "the rule to go")

    berth("security-group", "allow", "db", "--from", "web")
    wait_for(lambda: web.address in hosts[0].run("nft", "list", "sets"), "the member")
    berth("task", "stop", web.id)
    wait_for(lambda: web.address not in hosts[0].run("nft", "list", "sets"), "it to leave")


def test_outbound_rules_hold_from_the_first_packet(hosts, server, berth):
    join(server, hosts)
    create(berth, "closed")
    berth("security-group", "revoke", "closed", "--to", "0.0.0.0/0")
    berth("security-group", "allow", "closed", "--from", "10.80.0.0/24", "--port", "80")
    target = Task(berth, hosts[1])
    closed = Task(berth, hosts[0], "closed",
                  script=f"timeout 2 wget -qO- {target.address} || echo blocked; {SERVE}")
    wait_for(lambda: target.reaches(closed), "replies, which no rule is needed for")
    assert wait_for(lambda: berth("logs", closed.id).stdout, "its output").split() == ["blocked"]
    assert "TaskARN" in closed.fetch("$ECS_CONTAINER_METADATA_URI_V4/task")

    berth("security-group", "allow", "closed", "--to", target.address, "--port", "81")
    wait_for(lambda: closed.reaches(target, 81), "the new rule")
    assert not closed.reaches(target, 80)


def test_clusters_are_apart_until_a_rule_says_otherwise(hosts, server):
    join(server, hosts, ("one", "two"))
    one, two = server.cli("one"), server.cli("two")
    create(one, "api", "client")
    plain, api, neighbour = Task(one, hosts[0]), Task(one, hosts[0], "api"), Task(one, hosts[0])
    client = Task(two, hosts[1], "client")
    wait_for(lambda: neighbour.reaches(plain), "a task of the same cluster")
    assert hosts[0].run("busybox", "wget", "-qO-", plain.address) == "hello\n"
    assert not client.reaches(plain) and not client.reaches(api)
    # A container on the bridge calls from its host's address.
    bridged = two.start(definition(container(
        "sh", "-c", f"timeout 2 wget -qO- {plain.address} || exit 7")))
    assert two.wait_for_task(bridged, "STOPPED")["containers"][0]["exitCode"] == 7

    one("security-group", "allow", "api", "--from", "client", "--port", "80")
    wait_for(lambda: client.reaches(api), "the rule")


def test_a_task_leaves_no_connection_for_the_next_one_at_its_address(hosts, server, berth):
    join(server, hosts[:1])
    ending, other = Task(berth, hosts[0]), Task(berth, hosts[0])
    wait_for(lambda: ending.reaches(other) and other.reaches(ending), "both directions")
    assert f"={ending.address} " in hosts[0].run("conntrack", "--dump")
    berth("task", "stop", ending.id)
    berth.wait_for_task(ending.id, "STOPPED")
    assert f"={ending.address} " not in hosts[0].run("conntrack", "--dump")


def test_a_group_is_recognised_across_subnets(hosts, server, berth):
    join(server, hosts)
    create(berth, "db", "web")
    berth("security-group", "allow", "db", "--from", "web")
    # Each host gets a route to a subnet with its first task there.
    db, stranger = Task(berth, hosts[0], "db"), Task(berth, hosts[0], subnet="b")
    web, _ = Task(berth, hosts[1], "web", subnet="b"), Task(berth, hosts[1])
    wait_for(lambda: web.reaches(db), "the other subnet")
    assert not stranger.reaches(db)


def test_rules_outlast_the_agent_and_come_back_after_a_flush(hosts, server, berth):
    join(server, hosts)
    create(berth, "db")
    db, other = Task(berth, hosts[0], "db"), Task(berth, hosts[1])
    hosts[0].agent.kill()
    assert not other.reaches(db)
    berth("security-group", "allow", "db", "--from", "0.0.0.0/0", "--port", "81")
    hosts[0].start_agent(server, "--pull=prefer-cached")
    wait_for(lambda: other.reaches(db, 81), "the rule that it missed")

    for table in hosts[0].run("nft", "list", "tables").splitlines():
        if "berth" in table:
            hosts[0].run("nft", "delete", *table.split())
    wait_for(lambda: not other.reaches(db), "the table")
    wait_for(lambda: "berth_guard" in hosts[0].run("nft", "list", "tables"), "the guard")
    assert other.reaches(db, 81)


def test_containers_are_kept_from_a_clouds_metadata(hosts, server, berth):
    """This reads the rules, and sends nothing to that address."""
    join(server, hosts[:1])
    Task(berth, hosts[0])
    rule = "ip daddr 169.254.169.254 tcp dport 80 reject"
    guard = hosts[0].run("nft", "list", "table", "inet", "berth_guard")
    assert '"docker0"' in guard and f"iifname @bridges {rule}" in guard
    assert hosts[0].run("nft", "list", "ruleset").count(rule) == 2
