"""The packages on Debian 13 with systemd, cgroup v2 and containerd's image store.

scripts/test-vm runs this file. Its tests share one virtual machine, and the last removes the
package.
"""

import contextlib
import json

import pytest

from harness import IMAGE, container, definition
from harness.docker_host import busybox_tar
from harness.gpus import TOOLKIT, build_stand_in_nvml
from harness.guest import Guest
from harness.shipping import require_archive, require_package

KEYS = "/var/lib/berth/server/keys"
CLIENT = {"BERTH_CA_FILE": f"{KEYS}/ca.crt", "BERTH_CREDENTIALS": f"{KEYS}/admin.credentials"}
SUBNETS = "subnets: [{id: a, cidr: 10.80.0.0/24}]"
SERVE = "echo hello >/tmp/index.html; exec httpd -f -h /tmp"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    (folder / "busybox.tar").write_bytes(busybox_tar())
    files = [require_package(), require_archive(), folder / "busybox.tar",
             build_stand_in_nvml(folder)]
    with contextlib.closing(Guest(folder, files)) as guest:
        guest.start().run(f"""
            docker import --change 'ENV PATH=/bin' /root/busybox.tar {IMAGE}
            dpkg --install /root/berth_*.deb
            runuser -u berth -- berth init --data-dir /var/lib/berth/server
            echo '{SUBNETS}' >>/etc/berth/server.yaml
            systemctl enable --now berth-server""")
        guest.variables = CLIENT
        guest.run(f"""
            echo BERTH_JOIN_TOKEN={make_token(guest)} >>/etc/berth/agent.env
            echo BERTH_AGENT_FLAGS=--pull=prefer-cached >>/etc/berth/agent.env
            systemctl enable --now berth-agent""")
        wait_for_agent(guest)
        yield guest


def make_token(guest):
    guest.wait_for(lambda: "Instances" in guest.run("berth status", check=False), "the server")
    return guest.run("berth token create 2>/dev/null")


def wait_for_agent(guest):
    guest.wait_for(lambda: "1 connected" in guest.run("berth status", check=False),
                   lambda: guest.run("journalctl -n 30 -u berth-agent"))


def register(guest, document):
    guest.write("/root/task.json", json.dumps(document))
    guest.run("berth definition register /root/task.json")
    return document["family"]


def task_of(guest, task_id):
    return guest.berth_json(f"task describe {task_id}")["tasks"][0]


def wait_for_task(guest, task_id, status):
    guest.wait_for(lambda: task_of(guest, task_id)["lastStatus"] in (status, "STOPPED"), status)
    task = task_of(guest, task_id)
    assert task["lastStatus"] == status, task
    return task


def start(guest, *containers, status="RUNNING", **fields):
    flags = "--subnet a" if fields.get("networkMode") == "awsvpc" else ""
    name = register(guest, definition(*containers, **fields))
    return wait_for_task(guest, guest.run(f"berth run {name} {flags} 2>/dev/null"), status)


def start_server_task(guest):
    [main] = start(guest, container("sh", "-c", SERVE), networkMode="awsvpc")["containers"]
    return main["taskArn"], main["networkInterfaces"][0]["privateIpv4Address"]


def test_the_host_is_what_these_tests_are_for(guest):
    assert guest.run("docker info --format '{{.CgroupVersion}} {{.CgroupDriver}} {{.Driver}}'") == (
        "2 systemd overlayfs")
    checks = {one["name"]: one for one in guest.berth_json("doctor")["checks"]}
    assert "/var/lib/containerd has" in checks["disk"]["detail"]


@pytest.mark.parametrize("mode, interface", [
    ("bridge", "inet 172.17."), ("host", "inet 192.0.2.2"), ("awsvpc", "inet 10.80.0."),
    ("none", "inet 127.0.0.1")])
def test_a_task_runs_in_each_network_mode(guest, mode, interface):
    task = start(guest, container("sh", "-c", "ulimit -n; ip address"), status="STOPPED",
                 networkMode=mode)
    output = guest.run(f"berth logs {task['taskArn']}")
    assert output.startswith("65536\n") and interface in output


def test_a_tasks_limits_cap_its_containers_together(guest):
    script = ("dd if=/dev/zero bs=24M count=1 2>/dev/null | sleep 600 & "
              "while sleep 5; do pidof dd >/dev/null || exit 9; done")
    sized = {"cpu": 0, "memory": None, "stopTimeout": 0}
    task = start(guest, *(container("sh", "-c", script, name=name, **sized) for name in "abc"),
                 status="STOPPED", memory="64")
    assert any("OutOfMemory" in one.get("reason", "") for one in task["containers"]), task

    task = start(guest, *(container(name=name, **sized) for name in "ab"), cpu="512", memory="64")
    own = f"berth_tasks-{task['taskArn'].rpartition('/')[2]}.slice"
    limits = f"cat /sys/fs/cgroup/berth_tasks.slice/{own}/{{cpu.max,memory.max}}"
    assert guest.run(f"systemctl daemon-reload; {limits}").split() == [
        "50000", "100000", str(64 << 20)]
    guest.run(f"berth task stop {task['taskArn']}")
    wait_for_task(guest, task["taskArn"], "STOPPED")
    assert "No such file" in guest.run(limits, check=False)


def test_a_task_outlives_an_upgrade_and_restarts_of_networkd_and_docker(guest):
    task_id, address = start_server_task(guest)
    before = task_of(guest, task_id)["containers"][0]["runtimeId"]
    pid = f"docker inspect --format '{{{{.State.Pid}}}}' {before}"
    first_pid = guest.run(pid)

    def is_wired():
        state = guest.run("ip route; ip neighbour show proxy; iptables -S FORWARD")
        return all(part in state for part in (
            "10.80.0.0/24 dev uplink", f"{address} dev uplink proxy", "-s 10.80.0.0/24"))
    for disturbance in ("dpkg --install /root/berth_*.deb", "systemctl restart systemd-networkd",
                        "ip link set uplink down; ip link set uplink up",
                        "iptables -F FORWARD; systemctl restart docker"):
        guest.run(disturbance)
        wait_for_agent(guest)
        guest.wait_for(is_wired, f"the routes after {disturbance}")
        assert guest.run(f"curl -sS {address}") == "hello"
        assert (task_of(guest, task_id)["lastStatus"], guest.run(pid)) == ("RUNNING", first_pid)


def test_gpus_are_offered_once_docker_can_pass_them_and_outlast_a_reload_of_systemd(guest):
    def faults():
        listed = guest.berth_json("instance describe guest")["containerInstances"][0]
        return [gpu.get("fault", "") for gpu in listed.get("gpus", [])]
    guest.run("""cp /root/libnvidia-ml.so.1 /usr/lib && ldconfig
                 for minor in 0 1 2 3; do mknod /dev/nvidia$minor c 195 $minor; done
                 systemctl restart berth-agent""")
    assert "restart Docker" in guest.wait_for(faults, "the GPUs")[0]
    guest.run(f"install /dev/stdin /usr/bin/{TOOLKIT} <<<'#!/bin/true'; systemctl restart docker")
    guest.wait_for(lambda: faults() == [""] * 4, "the GPUs to be offered")

    task = start(guest, container(resourceRequirements=[{"type": "GPU", "value": "1"}]))
    guest.run("systemctl daemon-reload")
    # No driver has the device. A cgroup that closed it would say "Operation not permitted".
    assert guest.run(f"berth exec {task['taskArn']} -- sh -c 'cat /dev/nvidia*'", check=False) == (
        f"cat: can't open '/dev/nvidia{task['containers'][0]['gpuIds'][0][-1]}': "
        "No such device or address")


def test_after_a_reboot_tasks_have_stopped_and_a_service_runs_again(guest):
    task_id, _ = start_server_task(guest)
    guest.run(f"berth service create web {register(guest, definition(family='web'))} "
              "--settle-time=0 --wait")
    [before] = guest.berth_json("task list --service web")["tasks"]
    guest.reboot()
    wait_for_agent(guest)
    assert "rebooted" in wait_for_task(guest, task_id, "STOPPED")["stoppedReason"]
    guest.wait_for(lambda: [
        task for task in guest.berth_json("task list --service web")["tasks"]
        if task["lastStatus"] == "RUNNING" and task["taskArn"] != before["taskArn"]], "a new task")


def test_the_archive_installs_itself_and_leaves_nothing_when_it_is_uninstalled(guest):
    def traces():
        state = guest.run("""ip route; ip neighbour show proxy; iptables-save; nft list tables
                             docker ps --all; docker images
                             ls /etc/systemd/system /etc /var/lib""")
        return [line for line in state.replace(IMAGE.partition(":")[0], "").splitlines()
                if "berth" in line or "10.80." in line]
    guest.run("""berth agent uninstall --force; berth server uninstall --delete-data
                 dpkg --purge berth""")
    assert traces() == []

    guest.run(f"""tar -xf /root/berth-*.tar.gz -C /usr/local
                  echo 127.0.0.1 berth.example.com >>/etc/hosts
                  berth init --data-dir /var/lib/berth/server --host berth.example.com
                  install -D /dev/stdin /etc/berth/server.yaml <<<'{SUBNETS}'
                  mkdir -p '/srv/100% mine/photos'
                  touch '/srv/100% mine/photos/notes' /var/lib/berth/server/notes""")
    assert '"notes", which is not the server' in guest.run("berth server install", check=False)
    guest.run("mv /var/lib/berth/server/notes /root; berth server install")
    # The guest's name server never answers.
    install = ("berth agent install --server berth.example.com:7400 --pull prefer-cached "
               "--state-dir '/srv/100% mine' --attribute 'odd=100% $HOME \"a\\b\"'")
    token = make_token(guest)
    guest.run("berth token revoke $(berth token list | awk 'NR == 2 { print $1 }')")
    assert "cannot join yet" in guest.run(f"BERTH_JOIN_TOKEN={token} {install}", check=False)
    guest.run(f"BERTH_JOIN_TOKEN={make_token(guest)} {install}")
    wait_for_agent(guest)
    assert '100% $HOME "a\\b"' in guest.run("berth instance describe guest")
    start_server_task(guest)
    assert "still runs 2 containers" in guest.run("berth agent uninstall", check=False)
    assert "--keep-data" in guest.run("berth server uninstall", check=False)
    assert "leave the flag out" in guest.run(
        "berth server uninstall --delete-data --data-dir /var/lib/berth/typo", check=False)
    assert len(traces()) > 5
    guest.run("berth agent uninstall --force; berth server uninstall --delete-data")
    assert traces() == []
    assert guest.run("cd /srv/100*; find . -mindepth 1").split() == ["./photos", "./photos/notes"]
