"""Backups of a running server, and what a restore leaves of the work that began since."""

import hashlib
import json
import shutil
import signal
import stat
import threading
import time

import pytest

from harness import BERTH, container, definition, job_definition, rows, wait_for, words

UNKNOWN = 'berth_unknown_tasks{cluster="default"}'
LAST_BACKUP = "berth_last_backup_timestamp_seconds"


def fingerprint(folder):
    return {path: (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_mtime_ns)
            for path in folder.rglob("*") if path.is_file()}


def unknown_tasks(berth):
    return {task["taskId"]: task for instance in berth.instances()
            for task in instance.get("unknownTasks", [])}


def test_a_backup_under_load_lacks_nothing_earlier(server, berth, ecs, start_fleet, tmp_path):
    start_fleet(count=2)
    berth.register(definition(container("sleep", "0")))
    overrides = {"containerOverrides": [{"name": "main", "command": ["sleep", "0", "x" * 4000]}]}
    acknowledged, done = [], threading.Event()

    def load():
        while not done.is_set():
            reply = ecs.run_task(taskDefinition="job", count=10, overrides=overrides)
            acknowledged.extend(task["taskArn"] for task in reply["tasks"])
    thread = threading.Thread(target=load)
    thread.start()
    try:
        wait_for(lambda: len(acknowledged) >= 200, "some load")
        assert server.metrics()[LAST_BACKUP] == 0
        before, began = list(acknowledged), int(time.time())
        written = berth.json("backup", tmp_path / "copy")
    finally:
        done.set()
        thread.join()

    assert written["bytes"] == (tmp_path / "copy").stat().st_size > 2 << 20
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o600
    assert not list(tmp_path.glob("copy.*"))
    assert server.restart().metrics()[LAST_BACKUP] == written["takenAt"] >= began
    server.restore(tmp_path / "copy")
    for first in range(0, len(before), 100):
        assert ecs.describe_tasks(tasks=before[first:first + 100])["failures"] == []


def test_bad_files_and_folders_are_refused_and_nothing_is_lost(server, berth, tmp_path):
    copy, target = tmp_path / "copy", tmp_path / "new" / "data"
    berth("backup", copy)
    berth("backup", copy)
    assert "is whole" in berth("store", "verify", "--backup", copy).stdout
    good = copy.read_bytes()
    for content, code, message in [
            (b"", 1, "is empty"), (good[:-1], 1, "is truncated"),
            (good[:40] + b"?" + good[41:], 1, "fails its checksum"),
            (b"SQLite format 3\0", 2, "not a Berth backup"),
            (good.replace(b"backup 1", b"backup 2", 1), 1, "newer version")]:
        (tmp_path / "bad").write_bytes(content)
        assert message in berth("restore", tmp_path / "bad", "--data-dir", target, code=code).stderr
    berth("restore", tmp_path / "absent", "--data-dir", target, code=3)
    berth("restore", tmp_path, "--data-dir", target, code=2)
    assert not target.parent.exists()
    refusal = berth("restore", copy, "--data-dir", server.data_dir, code=1)
    assert "never overwrites" in refusal.stderr

    (tmp_path / "notes").write_text("mine")
    assert "is not a backup" in berth("backup", tmp_path / "notes", code=2).stderr
    assert "cannot write" in berth("backup", tmp_path / "absent" / "copy", code=1).stderr
    server.kill()
    berth("backup", copy, code=4)
    assert copy.read_bytes() == good and not list(tmp_path.glob("copy.*"))


def test_detach_and_forget_leave_a_single_server_alone(server, berth, tmp_path):
    def detach(*flags, folder=server.data_dir, code=0):
        return berth("store", "detach", "--data-dir", folder, *flags, code=code)
    (tmp_path / "config").write_text("{}")
    assert "already using" in detach("--without-etcd", code=1).stderr
    server.kill()
    assert "give --config FILE, or --without-etcd" in detach(code=2).stderr
    assert "has no `etcd`" in detach("--config", tmp_path / "config", code=2).stderr
    assert "has no `etcd`" in berth(
        "store", "forget", "a:1", "--config", tmp_path / "config", code=2).stderr
    assert "there is no store" in detach("--without-etcd", folder=tmp_path / "typo", code=3).stderr
    assert not (tmp_path / "typo").exists()

    assert "already a single server's" in detach("--without-etcd").stdout
    assert not berth.json("store", "verify", "--data-dir", server.data_dir)["replica"]
    server.start()
    assert "restoredAt" not in berth.json("store", "status")


def test_verify_changes_nothing_and_finds_a_damaged_file(server, berth, tmp_path):
    def verify(folder=server.data_dir, code=0):
        return berth("store", "verify", "--data-dir", folder, code=code)
    berth.register(definition())
    assert "stop it first" in verify(code=1).stderr
    server.restart()
    berth.register(definition())
    server.kill()
    before = fingerprint(server.data_dir)
    assert "is sound" in verify().stdout
    assert fingerprint(server.data_dir) == before

    table = min((server.data_dir / "db").glob("*.sst"))
    table.write_bytes(b"\xff" * 8 + table.read_bytes()[8:])
    assert "is damaged" in verify(code=1).stderr
    assert "no store" in verify(tmp_path / "absent", code=3).stderr
    assert not (tmp_path / "absent").exists()


def test_an_interrupted_backup_leaves_no_file(server, berth, spawn, tmp_path):
    server.send_signal(signal.SIGSTOP)
    client = spawn(BERTH, "backup", tmp_path / "copy", env=berth.env)
    wait_for(lambda: list(tmp_path.glob("copy.partial-*")), "the client to begin")
    assert client.stop(signal.SIGINT) != 0
    server.send_signal(signal.SIGCONT)
    assert not list(tmp_path.glob("copy*"))
    berth("backup", tmp_path / "copy")


def test_work_that_began_since_is_counted_or_taken_up(server, berth, start_fleet, tmp_path):
    start_fleet(count=1, gpus=1)
    batch = server.boto3_client("batch")
    batch.create_compute_environment(
        computeEnvironmentName="site", type="UNMANAGED", tags={"berth:cluster": "default"})
    batch.create_job_queue(jobQueueName="main", priority=1, computeEnvironmentOrder=[
        {"order": 1, "computeEnvironment": "site"}])
    batch.register_job_definition(**job_definition())
    gpu = [{"type": "GPU", "value": "1"}]
    train = berth.register(definition(container(resourceRequirements=gpu), family="train"))
    first = berth.start(train)
    job = batch.submit_job(jobName="queued", jobQueue="main", jobDefinition="work",
                           containerOverrides={"resourceRequirements": gpu})["jobId"]
    berth("backup", tmp_path / "copy")

    def described():
        return batch.describe_jobs(jobs=[job])["jobs"][0]
    berth("task", "stop", first)
    wait_for(lambda: described()["status"] == "RUNNING", "the job to run")
    job_task = described()["container"]["taskArn"]
    start_fleet(count=1, gpus=1)
    later = berth.start(train)
    berth.wait_for_task(later, "RUNNING")
    server.restore(tmp_path / "copy", "--hold")

    server.wait_for_metrics({UNKNOWN: 2, "berth_restore_hold": 1})
    assert "berth store resume" in words(berth("status").stdout)
    with pytest.raises(Exception, match="berth store resume"):
        server.boto3_client().run_task(taskDefinition=train)
    berth("store", "resume")
    assert (described()["status"], described()["container"]["taskArn"]) == ("RUNNING", job_task)
    assert berth.task(first)["lastStatus"] == "STOPPED"
    [host] = [row for row in rows(berth("instance", "list").stdout) if "unknown" in row["TASKS"]]
    assert (host["TASKS"], host["GPUS"]) == ("0+1unknown", "1/1")
    assert f"{later[:8]} train:1 RUNNING" in words(berth("instance", "describe", host["ID"]).stdout)
    berth("run", train, code=5)

    berth("instance", "stop-unknown", host["ID"], later[:8])
    server.wait_for_metrics({UNKNOWN: 0})
    berth.wait_for_task(berth.start(train), "RUNNING")
    server.stop()
    berth("store", "verify", "--data-dir", server.data_dir)


def test_a_host_that_joined_a_secured_server_since_gets_back_in(start_server, spawn, tmp_path):
    server = start_server(secured=True)
    berth = server.cli()
    deployer = server.cli(key=server.make_key("ci", "deployer"))
    assert "admin" in deployer("backup", tmp_path / "copy", code=1).stderr
    assert not list(tmp_path.glob("copy*"))
    berth("backup", tmp_path / "copy")
    assert server.key.secret.encode() not in (tmp_path / "copy").read_bytes()

    token = berth("token", "create", "--uses", "1").stdout.strip()
    berth.wait_for_instances(1, spawn(
        BERTH, "fleet", "--count=1", "--cpu=1024", "--memory=1024",
        env={"BERTH_SERVER": server.grpc_address, "BERTH_JOIN_TOKEN": token}))
    task = berth.start(definition())
    berth.wait_for_task(task, "RUNNING")
    server.restore(tmp_path / "copy")
    wait_for(lambda: task in unknown_tasks(berth), "the host to come back")


@pytest.mark.parametrize("lost", ["store", "state folder"])
def test_a_container_outlives_the_records_of_it(lost, shared_docker_host, server, berth, tmp_path):
    host = shared_docker_host
    host.start_agent(server)
    port = [{"containerPort": 80, "hostPort": 8080}]
    web = berth.register(definition(container(portMappings=port), networkMode="bridge"))
    berth("backup", tmp_path / "copy")
    task = berth.start(web)
    berth.wait_for_task(task, "RUNNING")
    before = host.containers_of(task)["main"]["State"]

    if lost == "store":
        server.restore(tmp_path / "copy")
    else:
        host.agent.kill()
        berth("instance", "deregister", "--force", host.name)
        shutil.rmtree(host.state_dir)
        host.agent.start()
    wait_for(lambda: unknown_tasks(berth).get(task, {}).get("ports") == ["8080/tcp"],
             lambda: f"the task among {json.dumps(unknown_tasks(berth))}")
    server.wait_for_metrics({"berth_restore_hold": 0})
    assert "8080" in berth("run", web, code=5).stderr
    assert host.containers_of(task)["main"]["State"] == before

    berth("instance", "stop-unknown", host.name, "--all")
    wait_for(lambda: not unknown_tasks(berth), "it to end")
    assert not host.containers_of(task)["main"]["State"]["Running"]
    berth.wait_for_task(berth.start(web), "RUNNING")
