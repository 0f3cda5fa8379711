"""SIGHUP."""

import json
import os
import pty
import re
import signal
import subprocess

from harness import BERTH, definition, rows, wait_for
from harness.groups import attach_provider
from harness.machine import clean_environment

OUTCOME = re.compile(r'msg="(?:config reloaded|cannot reload the config).*\n')
SUBNET = {"id": "net", "cidr": "10.80.0.0/24"}


def reload(process, path, config):
    """Writes the config, sends SIGHUP, and returns the line that logs the outcome."""
    before = len(OUTCOME.findall(process.log()))
    path.write_text(config if isinstance(config, str) else json.dumps(config))
    process.send_signal(signal.SIGHUP)
    return wait_for(lambda: OUTCOME.findall(process.log())[before:], "the reload's outcome")[0]


def group_names(berth):
    return [row["NAME"] for row in rows(berth("group", "list").stdout)]


def test_a_server_takes_new_subnets_and_groups_and_keeps_its_agents(start_server, groups, spawn):
    server = start_server({})
    berth = server.cli()
    fleet = spawn(BERTH, "fleet", "--count=1", "--cpu=1024", "--memory=1024", env=berth.env)
    berth.wait_for_instances(1, fleet)
    epoch = berth.json("store", "status")["epoch"]

    config = {"subnets": [SUBNET], "instanceGroups": [groups.simulated("cpu")], "region": "mars"}
    assert 'changes="subnet net added, group cpu added"' in reload(
        server, server.config_path, config)
    assert 'need a restart" settings=region' in server.log()
    assert berth.connected_instances() == 1 and berth.json("store", "status")["epoch"] == epoch

    attach_provider(server.boto3_client(), "cpu")
    task = berth.start(definition(networkMode="awsvpc"), "--subnet", "net")
    berth.wait_for_task(task, "RUNNING")
    assert len(groups.machines("cpu")) == 1

    larger = {"instanceGroups": [*config["instanceGroups"], groups.simulated("gpu")]}
    missing = {**groups.simulated("gpu"), "command": ["/no/such/driver"]}
    for bad, why in [(larger, "runs at 10.80.0.4 in subnet"),
                     ({"subnets": [SUBNET]}, "group cpu has 1 machine"),
                     ({**config, "instanceGroups": [missing]}, "/no/such/driver"),
                     ({**config, "historyDays": 0}, "historyDays"),
                     ("subnets: [", "config.json")]:
        outcome = reload(server, server.config_path, bad)
        assert "the old one stays in force" in outcome and why in outcome
    assert group_names(berth) == ["cpu"]

    fleet.send_signal(signal.SIGHUP)
    fleet.wait_for_log("SIGHUP has nothing to reload")
    assert berth.connected_instances() == 2
    assert server.stop() == 0


def test_a_reload_keeps_a_providers_group_and_a_start_without_it_warns(start_server, groups):
    server = start_server({"instanceGroups": [groups.simulated("cpu")]})
    attach_provider(server.boto3_client(), "cpu")
    assert "group cpu is used by capacity provider cpu" in reload(server, server.config_path, {})
    assert group_names(server.cli()) == ["cpu"]
    server.config = {}
    server.restart()
    assert 'its group is not in the config" provider=cpu group=cpu' in server.log()


def test_each_of_several_servers_reloads_and_leads_with_the_new_config(start_peers, groups):
    peers = start_peers(leaseSeconds=2)
    leader = peers.leader()
    for peer in peers:
        config = {**peer.config, "instanceGroups": [groups.simulated("cpu", min=1)]}
        assert 'changes="group cpu added"' in reload(peer, peer.config_path, config)
    assert peers.leader() is leader and group_names(leader.cli()) == ["cpu"]

    attach_provider(leader.boto3_client(), "cpu")
    wait_for(lambda: groups.machines("cpu"), "a machine")
    peers.wait_until_level()
    follower = peers.followers()[0]
    assert "group cpu has 1 machine" in reload(follower, follower.config_path, follower.config)
    peers.depose(signal.SIGTERM)
    assert peers.leader().cli().json("group", "describe", "cpu")["group"]["driver"] == "exec"


def test_dev_reloads(spawn, docker_host, tmp_path):
    path = tmp_path / "config.json"
    path.write_text("{}")
    dev = spawn(*docker_host.inside(BERTH), "dev", "--data-dir", tmp_path / "dev", "--config", path,
                "--grpc-addr=127.0.0.1:0", "--http-addr=127.0.0.1:0",
                env={"DOCKER_HOST": f"unix://{docker_host.socket}"})
    dev.wait_for_log("msg=ready")
    assert 'changes="subnet net added"' in reload(dev, path, {"subnets": [SUBNET]})
    assert dev.stop() == 0


def test_a_server_that_loses_its_terminal_stops_cleanly(tmp_path, cleanup):
    terminal, device = pty.openpty()
    server = subprocess.Popen(
        [BERTH, "server", "--data-dir", tmp_path / "data", "--grpc-addr=127.0.0.1:0",
         "--http-addr=127.0.0.1:0"], stdin=device, stdout=device, stderr=device,
        env=clean_environment())
    cleanup.callback(server.kill)
    os.close(device)
    with open(terminal) as screen:
        assert any("msg=ready" in line for line in screen)
    server.send_signal(signal.SIGHUP)
    assert server.wait(30) == 0
