"""Tasks with addresses of their own, on two hosts and a router that are network namespaces."""

import json
import os
import shutil
import signal
import sys

import pytest

from harness import container, definition, missing, require_docker, wait_for
from harness.lan import ROUTER, ip, two_hosts

OUTSIDE = "198.51.100.7"  # Beyond the router, which has no route to the subnet.
SUBNETS = {"subnets": [{"id": "subnet-a", "cidr": "10.80.0.0/24"}]}
# Answers on port 80 with the address that it was called from.
MIRROR = """mkdir -p /tmp/cgi-bin
printf '#!/bin/sh\\necho; echo $REMOTE_ADDR' >/tmp/cgi-bin/who; chmod +x /tmp/cgi-bin/who
exec httpd -f -h /tmp -p 0.0.0.0:80"""
# Knows one name, and has only an IPv4 address for it.
NAME_SERVER = f"""
import socket, struct, sys
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind(("{ROUTER}", 53))
print("listening", file=sys.stderr, flush=True)
while True:
    query, client = server.recvfrom(512)
    question = query[12:query.index(0, 12) + 5]
    known = question == bytes([4, *b"data", 4, *b"test", 0, 0, 1, 0, 1])
    header = query[:2] + struct.pack("!5H", 0x8180, 1, known, 0, 0)
    answer = struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton("{OUTSIDE}")
    server.sendto(header + question + answer * known, client)
"""


@pytest.fixture(scope="module")
def lan(tmp_path_factory):
    require_docker()
    if not os.path.exists("/usr/lib/cni/ptp"):
        missing("needs containernetworking-plugins; run scripts/test")
    with two_hosts(tmp_path_factory.mktemp("hosts")) as (router, hosts):
        ip(router, "address", "add", f"{OUTSIDE}/32", "dev", "lo")
        yield router, hosts


@pytest.fixture
def server_config():
    return SUBNETS


@pytest.fixture
def hosts(lan, tmp_path):
    for host in lan[1]:
        host.reset(tmp_path)
    return lan[1]


@pytest.fixture
def outside(lan, spawn, tmp_path):
    """A name server at the router, and beyond it the web server data.test."""
    inside = ["nsenter", f"--net=/run/netns/{lan[0]}"]
    (tmp_path / "index.html").write_text("the data\n")
    spawn(*inside, sys.executable, "-c", NAME_SERVER, name="dns").wait_for_log("listening")
    spawn(*inside, "busybox", "httpd", "-f", "-h", tmp_path, "-p", f"{OUTSIDE}:80", name="web")


def join(host, server, *flags):
    host.start_agent(server, "--pull=prefer-cached", *flags)


def shell(script, **fields):
    return container("sh", "-c", script, stopTimeout=0, **fields)


def fetch(url):
    return f"until wget -qO- {url} 2>/dev/null; do sleep 0.1; done"


def start_on(berth, host, *containers):
    return berth.start(definition(*containers, networkMode="awsvpc"),
                       "--subnet", "subnet-a", "--instance", host.name)


def output_on(berth, host, script):
    task_id = start_on(berth, host, shell(script))
    task = berth.wait_for_task(task_id, "STOPPED")
    assert task["containers"][0].get("exitCode") == 0, task
    return task, berth("logs", task_id).stdout.split()


def detail(task, name):
    return next(one["value"] for one in task["attachments"][0]["details"] if one["name"] == name)


def traces(host):
    """What the host has of any task's network."""
    return (host.run("ip", "neighbour", "show", "proxy").split()
            + [line for line in host.run("ip", "route").splitlines() if "veth" in line]
            + list((host.state_dir / "networks").iterdir())
            + host.docker("ps", "--quiet").split())


def test_tasks_reach_each_other_by_address_across_hosts(hosts, server, berth):
    for host in hosts:
        join(host, server)
    web = start_on(berth, hosts[0], shell(MIRROR),
                   shell(fetch("127.0.0.1/cgi-bin/who"), name="side", essential=False))
    url = detail(berth.wait_for_task(web, "RUNNING"), "privateIPv4Address") + "/cgi-bin/who"
    assert berth("logs", "-f", web, "--container", "side").stdout == "127.0.0.1\n"

    for host in hosts:
        client, output = output_on(berth, host, fetch(url) + "; cat /sys/class/net/eth0/address")
        assert output == [detail(client, "privateIPv4Address"), detail(client, "macAddress")]
        assert host.run("curl", "--silent", "--max-time", "30", url)
    berth("task", "stop", web)
    berth.wait_for_task(web, "STOPPED")
    assert traces(hosts[0]) == traces(hosts[1]) == []


@pytest.mark.parametrize("server_config", [SUBNETS, None], ids=["declared", "built-in"])
def test_a_task_reaches_the_outside_by_name(hosts, outside, server, berth):
    join(hosts[0], server)
    task, output = output_on(berth, hosts[0], fetch("data.test") + "; hostname -i")
    assert output == ["the", "data", detail(task, "privateIPv4Address")]


@pytest.mark.parametrize("state_folder", ["kept", "wiped"])
def test_the_network_outlasts_the_agent_and_is_cleaned_up_after_a_crash(state_folder, hosts, server,
                                                                        berth):
    host = hosts[0]
    join(host, server)
    lasting, dying = (start_on(berth, host, shell(MIRROR)) for _ in range(2))
    address = detail(berth.wait_for_task(lasting, "RUNNING"), "privateIPv4Address")
    berth.wait_for_task(dying, "RUNNING")
    host.agent.kill()
    host.docker("kill", *(one["Id"] for one in host.containers_of(dying).values()))
    if state_folder == "wiped":
        shutil.rmtree(host.state_dir)
    host.agent.start()

    berth.wait_for_task(dying, "STOPPED")
    assert host.run("curl", "--silent", "--max-time", "30", f"{address}/cgi-bin/who")
    berth("task", "stop", lasting)
    host.agent.restart()
    berth.wait_for_task(lasting, "STOPPED")
    wait_for(lambda: traces(host) == [], lambda: f"the end of {traces(host)}")
    assert "could not undo" not in host.agent.log_path.read_text()


def test_the_operators_configuration_replaces_the_built_in_one(hosts, server, berth, tmp_path):
    def configure(**plugin):
        (tmp_path / "subnet-a.conflist").write_text(json.dumps(
            {"cniVersion": "1.0.0", "name": "own",
             "plugins": [{"type": "macvlan", "master": "uplink", **plugin}]}))

    join(hosts[0], server, "--cni-config-dir", tmp_path, "--task-dns", "192.0.2.53")
    configure(mtu=1234, capabilities={"ips": True}, ipam={"type": "static"})
    task, output = output_on(
        berth, hosts[0], "cat /sys/class/net/eth0/mtu /etc/resolv.conf; ip -4 -o address show eth0")
    assert {"1234", "192.0.2.53", detail(task, "privateIPv4Address") + "/24"} <= set(output)

    for plugin, words in [
        ({"ipam": {"type": "static", "addresses": [{"address": "10.9.9.9/24"}]}}, "its address"),
        ({"master": "absent"}, 'CNI plugin "macvlan"'),
    ]:
        configure(**plugin)
        task = berth.wait_for_task(start_on(berth, hosts[0], container()), "STOPPED")
        assert task["stopCode"] == "TaskFailedToStart" and words in task["stoppedReason"]
    assert traces(hosts[0]) == []


def test_a_host_without_plugins_has_no_slots_and_says_so(hosts, server, berth, tmp_path):
    join(hosts[0], server)
    join(hosts[1], server, "--cni-plugin-dir", tmp_path)
    slots = {instance["ec2InstanceId"]: resource.get("integerValue", 0)
             for instance in berth.instances() for resource in instance["registeredResources"]
             if resource["name"] == "ENI"}
    assert (slots[hosts[0].name], slots.get(hosts[1].name, 0)) == (64, 0)
    assert "install containernetworking-plugins" in hosts[1].agent.log()


def test_routes_and_rules_are_put_back_when_the_host_loses_them(hosts, server, berth):
    host = hosts[0]
    join(host, server)
    task = berth.wait_for_task(start_on(berth, host, shell(MIRROR)), "RUNNING")
    join(hosts[1], server)

    def setup():
        return (host.run("ip", "neighbour", "show", "proxy"),
                host.run("ip", "route", "show", "10.80.0.0/24"),
                sorted(rule for table in ("filter", "nat")
                       for rule in host.run("iptables", "-t", table, "-S").splitlines()
                       if "10.80.0.0/24" in rule))
    before = setup()
    assert all(before)
    host.agent.send_signal(signal.SIGSTOP)
    host.run("ip", "neighbour", "flush", "proxy")
    host.run("ip", "route", "delete", "10.80.0.0/24")
    for table in ("filter", "nat"):
        for rule in host.run("iptables", "-t", table, "-S").splitlines():
            if "10.80.0.0/24" in rule:
                host.run("iptables", "-t", table, "-D", *rule.split()[1:])
    assert not any(setup())
    host.agent.send_signal(signal.SIGCONT)

    wait_for(lambda: setup() == before, setup)
    output_on(berth, hosts[1], fetch(detail(task, "privateIPv4Address") + "/cgi-bin/who"))
