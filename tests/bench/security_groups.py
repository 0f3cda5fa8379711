"""What large security groups add to a real task's start.

scripts/bench runs it as root. It exits with 3 if a target is missed.
docs/internals/performance.md gives the method.
"""

import contextlib
import statistics
import sys
import tempfile
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import BERTH, Process, Server, container, definition, wait_for  # noqa: E402
from harness.docker_host import DockerHost  # noqa: E402

RULES = 1_000
MEMBERS = 10_000
TARGET_PERCENT = 10
# Each names a group, and says what its rules are.
GROUPS = {"small": "1 rule", "rules": f"{RULES:,} rules", "members": f"{MEMBERS:,} members"}


def make_groups(server):
    berth = server.cli()
    for name in ("crowd", "members", "small"):
        berth("security-group", "create", name)
    berth("security-group", "allow", "small", "--from=10.0.0.0/8", "--port=80")
    berth("security-group", "allow", "members", "--from=crowd", "--port=80")
    # No two of these have a port or a range in common.
    server.boto3_client("ec2").authorize_security_group_ingress(
        GroupId=berth("security-group", "create", "rules").stdout.strip(),
        IpPermissions=[{"IpProtocol": "tcp", "FromPort": 1000 + 2 * n, "ToPort": 1000 + 2 * n,
                        "IpRanges": [{"CidrIp": f"10.{n // 250}.{n % 250}.0/24"}]}
                       for n in range(RULES)])


def fill_crowd(server, task_definition, folder, cleanup):
    berth = server.cli("crowd")
    berth("cluster", "create", "crowd")
    fleet = Process([BERTH, "fleet", "--count=100", "--cpu=262144", "--memory=262144",
                     f"--enis={MEMBERS // 100}"], folder / "fleet.log", berth.env)
    cleanup.callback(fleet.start().kill)
    berth.wait_for_instances(100)
    berth("run", task_definition, "--count", MEMBERS, "--subnet=net", "--security-group=crowd")
    wait_for(lambda: berth.json("status")["runningTasks"] == MEMBERS, "the crowd")


def milliseconds_to_start(berth, task_definition, group):
    task_id = berth.start(task_definition, "--subnet=net", f"--security-group={group}")
    task = berth.wait_for_task(task_id, "RUNNING")
    berth("task", "stop", task_id)
    berth.wait_for_task(task_id, "STOPPED")
    created, started = (datetime.fromisoformat(task[key]) for key in ("createdAt", "startedAt"))
    return 1000 * (started - created).total_seconds()


def measure(server, host, task_definition, rounds):
    """Maps "first" and "later", and then each group, to the times of its starts."""
    times = {kind: {group: [] for group in GROUPS} for kind in ("first", "later")}
    for _ in range(rounds):
        for group in GROUPS:
            # A new agent knows no group, so its first task waits for all the rules and members.
            host.start_agent(server, "--pull=prefer-cached")
            for kind in times:
                times[kind][group].append(
                    milliseconds_to_start(server.cli(), task_definition, group))
            host.agent.stop()
            wait_for(lambda: server.cli().connected_instances() == 0, "the agent to leave")
    return times


def main(rounds=21):
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        server = Server(folder / "server", {"subnets": [{"id": "net", "cidr": "10.80.0.0/16"}]})
        cleanup.callback(server.kill)
        make_groups(server.start())
        name = server.cli().register(definition(container(stopTimeout=0), networkMode="awsvpc"))
        fill_crowd(server, name, folder, cleanup)
        host = cleanup.enter_context(contextlib.closing(DockerHost(folder))).start()
        host.run("ip", "link", "add", "uplink", "up", "type", "bridge")
        host.run("ip", "route", "add", "10.80.0.0/16", "dev", "uplink")
        times = measure(server, host, name, int(rounds))

    slowdowns = []
    for kind, by_group in times.items():
        for group, samples in by_group.items():
            ratios = [large / small for large, small in zip(samples, by_group["small"])]
            slowdowns.append(100 * (statistics.median(ratios) - 1))
            print(f"{kind:5} task, {GROUPS[group]:14} {statistics.median(samples):4.0f} ms "
                  f"({min(samples):.0f} to {max(samples):.0f}), {slowdowns[-1]:+.1f}%")
    return 0 if max(slowdowns) <= TARGET_PERCENT else 3


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
