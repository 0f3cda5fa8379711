"""The log store through outages, rotation, a full disk, size caps, a bucket and a failover."""

import signal

import pytest

from harness import BERTH, container, definition, wait_for
from harness.bucket import Bucket


def chatty(lines, family="chatty", *command, **variables):
    """A definition whose simulated container writes that many lines of 100 bytes."""
    variables["BERTH_SIM_OUTPUT_LINES"] = lines
    environment = [{"name": name, "value": str(value)} for name, value in variables.items()]
    return definition(container(*command or ("sleep", "0"), environment=environment), family=family)


def steps_in(output):
    return [int(line.split()[1].removeprefix("step=")) for line in output.splitlines()]


def run_to_end(berth, task_definition):
    task = berth.start(task_definition)
    berth.wait_for_task(task, "STOPPED")
    return task


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    store = Bucket(tmp_path_factory.mktemp("s3"))
    try:
        store.start()
        yield store.create()
    finally:
        store.kill()


def test_every_line_comes_once_through_crashes_rotation_and_an_outage(server, berth, docker_host):
    # Each round writes 45 MB, so Docker rotates its log in the second and in the third.
    script = ("pad=$(printf %0990d 0); for round in 1 2 3; do"
              "  until [ -e /tmp/$round ]; do sleep 0.1; done;"
              "  seq $((round * 100000)) $((round * 100000 + 44999)) | sed s/$/\\ $pad/;"
              "  echo round $round >&2; touch /tmp/done$round; done")
    task = berth.start(definition(container("sh", "-c", script + "; exec sleep 600")))
    berth.wait_for_task(task, "RUNNING")
    [running] = docker_host.docker("ps", "--quiet").split()

    def write_round(number, meanwhile=lambda: None):
        docker_host.docker("exec", running, "touch", f"/tmp/{number}")
        meanwhile()
        docker_host.docker("exec", running, "sh", "-c",
                           f"until [ -e /tmp/done{number} ]; do sleep 0.1; done")

    def restart_agent():
        wait_for(lambda: berth("logs", task, "--tail=1").stdout, "some output")
        docker_host.agent.restart()
    write_round(1, restart_agent)
    write_round(2, server.kill)
    server.start()
    write_round(3, server.restart)

    wait_for(lambda: berth("logs", task, "--grep=^344999 ").stdout, "the last line")
    wait_for(lambda: "round 3" in berth("logs", task, "--grep=round").stderr, "the last round")
    result = berth("logs", task)
    assert result.stderr == "round 1\nround 2\nround 3\n"
    assert [int(line[:6]) for line in result.stdout.splitlines()] == [
        number for round in (1, 2, 3) for number in range(round * 100000, round * 100000 + 45000)]


@pytest.mark.parametrize("script, options", [
    ("pad=$(printf %0990d 0); seq 80000 | sed s/$/\\ $pad/", None),
    ("for n in $(seq 0 799); do seq $((n * 100 + 1)) $((n * 100 + 100)); usleep 2000; done",
     {"max-size": "64k", "max-file": "200"})], ids=["flood", "steady"])
def test_a_log_that_is_rotated_while_it_is_read_comes_once(berth, docker_host, script, options):
    logs = {"logConfiguration": {"logDriver": "json-file", "options": options}} if options else {}
    task = berth.start(definition(container("sh", "-c", "sleep 1; " + script, **logs)))
    berth.wait_for_task(task, "STOPPED")
    berth("logs", task, "--follow", "--tail=0")
    result = berth("logs", task)
    assert result.stderr == ""
    assert [int(line.split()[0]) for line in result.stdout.splitlines()] == list(range(1, 80001))


def test_each_run_of_lines_that_rotation_took_has_a_notice(server, berth, docker_host):
    tiny = {"logDriver": "json-file", "options": {"max-size": "20k", "max-file": "2"}}
    task = berth.start(definition(container(
        "sh", "-c", "echo 0; sleep 1; seq 10000; sleep 1; seq 10001 20000", logConfiguration=tiny)))
    berth.wait_for_task(task, "STOPPED")
    berth("logs", task, "--follow", "--tail=0")
    result = berth("logs", task)
    numbers = [int(line) for line in result.stdout.splitlines()]
    assert numbers == sorted(set(numbers)) and numbers[-1] == 20000
    gaps = sum(after != before + 1 for before, after in zip([-1] + numbers, numbers))
    assert result.stderr.count("output is missing here") >= gaps > 0


def test_a_long_line_is_searched_whole(berth, docker_host):
    task = run_to_end(berth, definition(container("sh", "-c", """
        for n in 1 2 3 4; do printf START; head -c 200000 /dev/zero | tr '\\0' y; echo END; done
        printf START; head -c 20000 /dev/zero | tr '\\0' y; sleep 0.3; echo END""")))
    assert berth("logs", task, "--grep=^STARTy+END$").stdout.count("\n") == 5


def test_what_a_task_wrote_outlives_a_host_that_dies(server, berth, docker_host):
    task = berth.start(definition(container("sh", "-c", "seq 200000; exec sleep 600")))
    wait_for(lambda: berth("logs", task, "--tail=1").stdout == "200000\n", "the last line")
    docker_host.agent.kill()
    server.restart()
    berth("instance", "deregister", docker_host.name, "--force")
    result = berth("logs", "-f", task)
    assert result.stdout.split() == [str(number) for number in range(1, 200001)]
    assert "has not sent the end" in result.stderr


@pytest.mark.parametrize("server_config", [{"logs": {"clusterMaxMib": 2}}])
def test_a_flood_evicts_only_its_own_output_and_says_so(server, berth, start_fleet):
    start_fleet()
    quiet = run_to_end(berth, chatty(10, "quiet"))
    flood = run_to_end(berth, chatty(500_000, "flood"))

    def stored():
        return sum(file.stat().st_size for file in server.data_dir.glob("logs/*/*"))
    wait_for(lambda: server.metrics()["berth_log_stored_bytes"] < 2.6 * 2**20, "the cap to hold")
    server.restart()
    result = berth("logs", flood)
    steps = steps_in(result.stdout)
    assert steps == list(range(steps[0], 500_001)) and steps[0] > 1
    assert f"has removed {steps[0] - 1:,} lines" in result.stderr
    assert steps_in(berth("logs", quiet).stdout) == list(range(1, 11))
    wait_for(lambda: stored() < 3 * 2**20, stored)


@pytest.mark.parametrize("server_config", [{"historyMaxMib": 1}])
def test_output_outlives_the_record_of_its_task(berth, start_fleet):
    start_fleet(cpu=1 << 20, memory=1 << 20)
    task = run_to_end(berth, chatty(3))
    berth("run", berth.register(definition(container("sleep", "0"))), "--count=300", "--env",
          "PAD=" + "x" * 8000)
    wait_for(lambda: berth("task", "describe", task, code=None).returncode == 3, "it to age out")
    assert steps_in(berth("logs", task[:8]).stdout) == [1, 2, 3]


def test_a_full_log_disk_stops_nothing_else_and_loses_nothing(start_server, spawn, small_disk):
    (small_disk / "other").write_bytes(bytes(13 << 20))
    server = start_server({"logs": {"folder": str(small_disk / "logs")}})
    berth = server.cli()
    spawn(BERTH, "fleet", "--cpu=4096", "--memory=8192", env=berth.env)
    berth.wait_for_instances(1)

    task = run_to_end(berth, chatty(1000))
    server.wait_for_metrics({"berth_log_store_failing": 1})
    assert "has only" in server.log()
    [instance] = berth.instances()
    refusal = berth("instance", "deregister", instance["containerInstanceArn"], code=1).stderr
    assert "has yet to take" in refusal

    follower = spawn(BERTH, "logs", "-f", task, env=berth.env)
    (small_disk / "other").unlink()
    assert follower.wait() == 0
    assert steps_in(follower.output()) == list(range(1, 1001))
    server.wait_for_metrics({"berth_log_store_failing": 0})
    berth("instance", "deregister", instance["containerInstanceArn"])


def test_a_bucket_keeps_its_cap_and_outlasts_its_own_outage(start_server, bucket, spawn):
    config = {"logs": {"bucket": {**bucket.config, "prefix": "one site/"}, "clusterMaxMib": 2}}
    server = start_server(config, env=bucket.environment)
    berth = server.cli()
    spawn(BERTH, "fleet", "--cpu=4096", "--memory=8192", env=berth.env)
    berth.wait_for_instances(1)
    flood = berth.start(chatty(300_000, "flood"))
    wait_for(lambda: "300000" in berth("logs", flood, "--tail=1").stdout, server.log)
    wait_for(lambda: server.metrics()["berth_log_evicted_bytes_total"] > 0, server.log)
    wait_for(lambda: sum(bucket.sizes("one site/").values()) < 3 * 2**20, "the cap to hold")

    bucket.send_signal(signal.SIGSTOP)
    try:
        during = run_to_end(berth, chatty(5))
    finally:
        bucket.send_signal(signal.SIGCONT)
    assert steps_in(berth("logs", "-f", during).stdout) == [1, 2, 3, 4, 5]

    server.restart()
    steps = steps_in(berth("logs", flood).stdout)
    assert steps == list(range(steps[0], 300_001))
    assert not (server.data_dir / "logs").exists()


def test_wrong_credentials_are_named_and_stop_nothing_else(start_server, bucket):
    server = start_server({"logs": {"bucket": bucket.config}},
                          env={**bucket.environment, "AWS_SECRET_ACCESS_KEY": "wrong"})
    server.wait_for_log("the log store cannot be opened.*SignatureDoesNotMatch")
    task = server.cli().start(chatty(1), "--queue")
    assert "cannot use the bucket logs" in server.cli()("logs", task, code=4).stderr


def test_a_new_leader_goes_on_in_the_bucket(start_peers, bucket, spawn, tmp_path):
    credentials = tmp_path / "credentials"
    credentials.write_text("[default]\n" + "".join(
        f"{name.lower()} = {value}\n" for name, value in bucket.environment.items()))
    peers = start_peers(config={"logs": {"bucket": {**bucket.config, "prefix": "peers/"}}},
                        env={"AWS_SHARED_CREDENTIALS_FILE": credentials})
    berth = peers.cli()
    spawn(BERTH, "fleet", "--cpu=4096", "--memory=8192", env=berth.env)
    berth.wait_for_instances(1)
    ended = run_to_end(berth, chatty(7))
    task = berth.start(chatty(60_000, "steady", "sleep", "12", BERTH_SIM_LINES_PER_SECOND=5000))
    follower = spawn(BERTH, "logs", "-f", task, env=berth.env)
    wait_for(follower.output, "some output")

    peers.depose()
    assert follower.wait() == 0
    assert steps_in(follower.output()) == list(range(1, 60_001))
    assert steps_in(berth("logs", ended).stdout) == list(range(1, 8))
