"""What a restore, or a data folder that is put back by hand, must not undo or repeat."""

import os
import shutil
import signal

import pytest

from harness import BERTH, definition, job_definition, wait_for, words

HELD = 'berth_held_work{cluster="default"}'


@pytest.fixture
def batch(server):
    client = server.boto3_client("batch")
    client.create_compute_environment(
        computeEnvironmentName="site", type="UNMANAGED", tags={"berth:cluster": "default"})
    client.create_job_queue(jobQueueName="main", priority=1, computeEnvironmentOrder=[
        {"order": 1, "computeEnvironment": "site"}])
    client.register_job_definition(**job_definition("sleep", "0"))
    return client


def submit_array(batch, size):
    return batch.submit_job(jobName="array", jobQueue="main", jobDefinition="work",
                            arrayProperties={"size": size})["jobId"]


def finished_tasks(batch, array, size):
    """Waits for the array to succeed, and returns the task of each attempt of each child."""
    wait_for(lambda: batch.describe_jobs(jobs=[array])["jobs"][0]["status"] == "SUCCEEDED",
             "the array to succeed")
    children = [f"{array}:{index}" for index in range(size)]
    return [attempt["container"]["taskArn"] for first in range(0, size, 100)
            for job in batch.describe_jobs(jobs=children[first:first + 100])["jobs"]
            for attempt in job["attempts"]]


@pytest.mark.parametrize("how", ["restore", "by hand"])
def test_an_array_that_ran_since_the_backup_runs_once(how, server, berth, batch, start_fleet,
                                                      tmp_path):
    array = submit_array(batch, 240)
    berth("backup", tmp_path / "backup")
    server.stop()
    shutil.copytree(server.data_dir, tmp_path / "snapshot")
    server.start()
    start_fleet(count=1)
    before = finished_tasks(batch, array, 240)

    if how == "restore":
        server.restore(tmp_path / "backup")
    else:
        server.kill()
        shutil.rmtree(server.data_dir)
        (tmp_path / "snapshot").rename(server.data_dir)
        server.start()
    assert finished_tasks(batch, array, 240) == before
    assert "restoredAt" in berth.json("store", "status")


@pytest.mark.parametrize("server_config", [{"agentLostSeconds": 2}])
def test_work_that_may_have_run_waits_for_the_operator(server, berth, batch, start_fleet, tmp_path):
    start_fleet(count=1).kill()
    wait_for(lambda: berth.connected_instances() == 0, "the host to go")
    array = submit_array(batch, 3)
    berth("backup", tmp_path / "backup")
    server.restore(tmp_path / "backup")
    start_fleet(count=1)

    server.wait_for_metrics({HELD: 3, "berth_restore_hold": 0})
    assert "no report yet from 1 host" in words(berth("status").stdout)
    assert array in berth("store", "status").stdout
    assert "stays held" in berth("store", "resume").stderr
    assert "or --all" in berth("store", "release", code=2).stderr
    assert berth("store", "release", f"{array}:0").stdout == "Released 1 job.\n"
    assert berth("store", "release", "--all").stdout == "Released 2 jobs.\n"
    assert len(finished_tasks(batch, array, 3)) == 3


def test_commands_say_that_a_restore_delays_them(server, berth, start_fleet, spawn, tmp_path):
    family = berth.register(definition())
    start_fleet(count=1).kill()
    berth("backup", tmp_path / "backup")
    server.restore(tmp_path / "backup", "--hold")
    spawn(BERTH, "endpoints", env=berth.env).wait_for_log("it is withheld until the hosts")
    run = spawn(BERTH, "run", family, env=berth.env)
    run.wait_for_log("trying again")
    assert "with --hold" in run.log() and "lost the connection" not in run.log()


def test_a_revoked_key_stays_revoked_also_with_older_key_files(start_server, spawn, tmp_path):
    server = start_server(secured=True)
    berth = server.cli()
    leaked = server.cli(key=server.make_key("leaked", "viewer"))
    berth("backup", tmp_path / "backup")
    berth("key", "revoke", "leaked")
    token = berth("token", "create").stdout.strip()
    fleet = spawn(
        BERTH, "fleet", "--count=1", "--cpu=1024", "--memory=1024",
        env={"BERTH_SERVER": server.grpc_address, "BERTH_JOIN_TOKEN": token})
    berth.wait_for_instances(1, fleet)

    server.restore(tmp_path / "backup")
    assert "revoked" in leaked("status", code=1).stderr

    server.kill()
    (server.keys_dir / "revocations").unlink()
    os.kill(fleet.pid, signal.SIGSTOP)
    server.restore(tmp_path / "backup")
    early = spawn(BERTH, "status", env=leaked.env)
    patient = spawn(BERTH, "status", env=berth.env)
    for command in early, patient:
        command.wait_for_log("have yet to say which keys were revoked")
    os.kill(fleet.pid, signal.SIGCONT)
    assert (early.wait(), early.output(), patient.wait()) == (1, "", 0)
    wait_for((server.keys_dir / "revocations").exists, "the host to bring the list")
    assert "revoked" in leaked("status", code=1).stderr
    assert berth.connected_instances() == 1


def test_no_new_key_files_are_made_for_a_store_that_needs_its_own(start_server, tmp_path):
    server = start_server(secured=True)
    berth = server.cli()
    berth("backup", tmp_path / "backup")
    folder = tmp_path / "new"
    berth("restore", tmp_path / "backup", "--data-dir", folder)

    # A start moves the database's log into a file, whose checksums `init` then checks.
    berth("server", "--data-dir", folder, "--grpc-addr", "127.0.0.1:0", code=1)
    # The server refuses to listen beyond loopback before it opens any port.
    for command in (["server", "--grpc-addr", "0.0.0.0:0"], ["init"]):
        refusal = berth(*command, "--data-dir", folder, code=1).stderr
        assert "RocksDB" not in refusal
        assert all(f"{folder}/keys/{name}" in refusal for name in ("master.key", "ca.crt"))
    assert not (folder / "keys").exists()

    (folder / "keys").mkdir()
    shutil.copy(server.keys_dir / "master.key", folder / "keys")
    refusal = berth("init", "--data-dir", folder, code=1).stderr
    assert "keys/ca.crt" in refusal and "keys/master.key" not in refusal
    assert "--discard-sealed" in berth("init", "--data-dir", folder, "--keys-lost").stderr
    assert (folder / "keys/ca.crt").exists()
