"""A disk that fills, fails or rots stops the server, and never makes it forget."""

import os
import shutil
from pathlib import Path

import pytest

from harness import BERTH, Process, container, definition, wait_for
from harness.ledger import Ledger
from harness.wire import call

ANY_PORT = "127.0.0.1:0"
FAILURE = 1


@pytest.fixture
def server(start_server, disk):
    return start_server(Ledger.CONFIG, env=disk.env)


def write_until_it_stops(server):
    """Quickly uses up the room that the log has reserved. Returns the last definition written."""
    large, last = definition(container("x" * 100_000, "y" * 100_000)), None
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            last = call(server, "RegisterTaskDefinition", **large)["taskDefinition"]
    return last


# A full disk

def fill(disk):
    with open(disk / "ballast", "ab", buffering=0) as ballast:
        with pytest.raises(OSError, match="No space left"):
            while True:
                ballast.write(bytes(1 << 16))


def test_a_full_disk_stops_the_server_and_loses_nothing_acknowledged(
        small_disk, server, start_fleet, refused, tmp_path):
    server.kill()
    # An audit log on the same disk could fill first, and the server would then only refuse changes.
    server.config = {**Ledger.CONFIG, "access": {"auditDir": str(tmp_path / "audit")}}
    server.data_dir = small_disk / "data"
    server.start()
    start_fleet(**Ledger.FLEET)
    ledger = Ledger(server)
    for _ in range(2):
        with ledger.load():
            fill(small_disk)
            write_until_it_stops(server)
            assert server.wait() == FAILURE
        assert "is full" in server.log()
        fill(small_disk)
        assert "is full" in refused(server.data_dir)

        (small_disk / "ballast").unlink()
        server.start()
        ledger.recover()
    ledger.audit()


def test_no_change_is_acknowledged_that_a_full_audit_log_cannot_hold(small_disk, start_server):
    server = start_server({"access": {"auditDir": str(small_disk / "audit")}})
    berth = server.cli()
    fill(small_disk)
    assert "audit log cannot be written" in berth("cluster", "create", "a", code=None).stderr
    assert "takes no changes" in berth("cluster", "create", "b", code=None).stderr

    (small_disk / "ballast").unlink()
    wait_for(lambda: berth("cluster", "create", "b", code=None).returncode == 0, "room")
    entries = (small_disk / "audit/changes.jsonl").read_text()
    assert '"clusterName":"a"' in entries and '"clusterName":"b"' in entries


@pytest.mark.parametrize("free_pages", [0, 1, 2, 3, 7])
def test_a_first_start_on_a_full_disk_can_be_tried_again(small_disk, spawn, free_pages):
    fill(small_disk)
    with open(small_disk / "ballast", "ab") as ballast:
        ballast.truncate(ballast.tell() - 4096 * free_pages)
    server = spawn(BERTH, "server", "--data-dir", small_disk / "data", "--grpc-addr", ANY_PORT,
                   "--http-addr", ANY_PORT)
    assert server.wait() == FAILURE
    assert "is full" in server.log()
    (small_disk / "ballast").unlink()
    server.start().wait_for_log("msg=ready")


# A failing sync

def test_after_a_failed_sync_of_the_log_nothing_more_is_acknowledged(server, disk, start_fleet):
    start_fleet(**Ledger.FLEET)
    ledger = Ledger(server)
    with ledger.load():
        disk.fail_next_sync(".log")
        assert server.wait() == FAILURE
    assert "Input/output error" in server.log() and "its disk" in server.log()
    # Linux drops the pages that it could not write.
    [(log, unsynced)] = disk.unsynced(server).items()
    os.truncate(log, unsynced.start)
    server.start()
    ledger.recover()
    ledger.audit()


def test_a_failed_sync_of_a_table_stops_the_server_and_leaves_the_log_to_recover_from(server, disk):
    disk.fail_next_sync(".sst")
    last = write_until_it_stops(server)
    assert server.wait() == FAILURE
    assert "Input/output error" in server.log()
    server.start()
    found = call(server, "DescribeTaskDefinition", taskDefinition=last["taskDefinitionArn"])
    assert found["taskDefinition"] == last


# Damage

def lose_the_database(folder):
    shutil.rmtree(folder / "db")


def lose_the_log(folder):
    for log in folder.glob("db/*.log"):
        log.unlink()


def flip_bytes_in_tables(folder):
    for table in folder.glob("db/*.sst"):
        data = bytearray(table.read_bytes())
        data[10] ^= 0x55
        table.write_bytes(data)


def come_from_a_newer_version(folder):
    (folder / "FORMAT").write_text("berth store format 999\n")


@pytest.mark.parametrize("harm, words", [
    (lose_the_database, "is damaged"),
    (lose_the_log, "is damaged"),
    (flip_bytes_in_tables, "is damaged"),
    (come_from_a_newer_version, "newer version"),
])
def test_a_store_that_cannot_be_read_never_becomes_an_empty_cluster(
        server, berth, refused, tmp_path, harm, words):
    berth.register(definition())
    server.restart()
    berth.register(definition())
    server.kill()
    shutil.copytree(server.data_dir, tmp_path / "copy")
    harm(server.data_dir)
    for _ in range(2):
        log = refused(server.data_dir)
        assert words in log and server.data_dir.name in log

    shutil.rmtree(server.data_dir)
    shutil.copytree(tmp_path / "copy", server.data_dir)
    server.start()
    assert berth.register(definition()) == "job:3"


def flip_a_byte(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 3] ^= 0x55
    file.write_bytes(data)


def halve(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize("harm", [flip_a_byte, halve, Path.unlink])
def test_damage_to_any_file_is_harmless_or_reported(server, start_fleet, tmp_path, harm):
    fleet = start_fleet(**Ledger.FLEET)
    ledger = Ledger(server)
    # The first load ends up in tables, and the second stays in the log.
    with ledger.load(writes=60):
        pass
    server.start()
    ledger.recover()
    with ledger.load():
        pass
    fleet.kill()
    whole = tmp_path / "whole"
    shutil.copytree(server.data_dir, whole)

    reported = set()
    for file in sorted(path for path in whole.rglob("*") if path.is_file() and path.stat().st_size):
        shutil.rmtree(server.data_dir)
        shutil.copytree(whole, server.data_dir)
        harm(server.data_dir / file.relative_to(whole))
        Process.start(server)
        wait_for(lambda: not server.running or "msg=ready" in server.log(), "its verdict")
        try:
            ledger.check()
        except (AssertionError, ConnectionError) as error:
            # History is read on demand, so its damage can also show as a call's error.
            assert "is damaged" in (str(error) if server.running else server.log()), file.name
            reported.add(file.suffix)
        server.kill()
    assert reported >= {".log", ".sst"}
