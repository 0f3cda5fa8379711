"""The client commands, against a real server and simulated instances."""

import json
import re
import signal
import socket

import pytest

from harness import BERTH, ROOT, Cli, container, definition, rows, wait_for

HELLO = ROOT / "examples/hello.json"


@pytest.fixture
def offline():
    """A client whose address is ours, but has nothing listening."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield Cli(f"127.0.0.1:{reserved.getsockname()[1]}")


@pytest.fixture
def job(berth, start_fleet):
    """A definition that runs until it is stopped, and one instance of 1,024 MiB for it."""
    start_fleet(cpu=2048, memory=1024)
    return berth.register(definition())


def test_every_command_has_help_with_examples_and_a_line_in_the_manual(offline):
    def visit(path):
        text = offline(*path, "--help").stdout
        assert f"Usage: {' '.join(['berth', *path])}" in text
        assert "berth" in text.split("\nExamples:\n")[1]
        assert max(map(len, text.splitlines())) <= 100
        below = []
        if listed := re.search(r"\nCommands:\n(.*?)\n\n", text, re.DOTALL):
            names = re.findall(r"^  (\S+)", listed[1], re.MULTILINE)
            below = [leaf for name in names for leaf in visit([*path, name])]
        if f"Usage: {' '.join(['berth', *path])} COMMAND\n" in text:
            return below
        own_examples = re.findall(rf"berth {' '.join(path)}([^|\n]*)", text.split("Examples:")[1])
        for flag in re.findall(r" (--[a-z-]+)", " ".join(own_examples)):
            assert re.search(rf"^  (-\w, )?{flag}\b", text, re.MULTILINE), (path, flag)
        return [" ".join(path), *below]

    commands = visit([])
    assert {"run", "task list", "definition check"} <= set(commands)
    manual = (ROOT / "docs/reference/cli.md").read_text()
    assert [name for name in commands if f"# berth {name}\n" not in manual] == []


@pytest.mark.parametrize("words, complaint", [
    ([], "Usage: berth COMMAND"),
    (["tasks"], '"tasks" is not a command; choose from run, '),
    (["task", "list", "--colour"], 'unknown option "--colour". See `berth task list --help`'),
    (["task", "list", "-o", "yaml"], '--output: "yaml" is not one of text, json'),
    (["task", "stop"], "say which tasks to stop"),
    (["task", "stop", "--family", ""], "--family is empty"),
    (["task", "stop", "7f3a", "--all"], "TASK cannot be used with --all"),
    (["cluster", "delete", ""], "NAME is empty"),
    (["explain"], "SUBJECT is required"),
    (["service", "create", "web"], "give NAME and DEFINITION, or a --file"),
    (["service", "create", "web", "web", "--drain", "keep"], "--drain is for daemons"),
    (["service", "create", "web", "web", "--settle-time=-1"], "not a length of time"),
    (["service", "deploy", "web", ""], "DEFINITION is empty"),
    (["instance", "drain", "a", "--on-deadline", "force"], "--on-deadline needs --deadline"),
    (["task", "list", "--family"], "--family needs a value"),
    (["task", "stop", "--all=false"], "--all takes no value"),
    (["run", "job", "echo"], 'a command goes after "--"'),
    (["run", "job", "--count", "0"], '--count: "0" is not a whole number from 1 to 10,000'),
    (["run", "job", "--env", "A"], '--env: "A" is not of the form KEY=VALUE'),
    (["run", "job", "--priority", "1"], "--priority needs --queue"),
    (["run", "job", "--queue", "--deadline", "soon"], '"soon" is not a length of time'),
    (["run", "\udcff"], "not UTF-8"),
    (["status", "--server", "http://127.0.0.1:1"], "is not HOST:PORT"),
    (["server"], "--data-dir is required"),
    (["agent", "--docker-socket", "tcp://127.0.0.1:1"], "is not a Unix socket"),
])
def test_bad_input_exits_2_and_says_what_is_wrong(offline, words, complaint):
    result = offline(*words, code=2)
    assert complaint in result.stderr
    assert result.stdout == ""


def test_without_a_server_it_exits_4_and_says_how_to_get_one(offline):
    error = offline("status", code=4).stderr
    assert offline.env["BERTH_SERVER"] in error
    assert "berth dev" in error


def test_check_needs_no_server_and_register_warns_of_the_same_fields(offline, berth):
    assert "every field acts as it does in ECS" in offline("definition", "check", HELLO).stdout
    text = json.dumps(definition(taskRoleArn="arn:aws:iam::000000000000:role/job"))
    [note] = offline.json("definition", "check", "-", stdin=text)["notes"]
    assert (note["field"], note["treatment"]) == ("taskRoleArn", "NO_EFFECT")

    registered = berth("definition", "register", "-", stdin=text)
    assert registered.stdout == "job:1\n"
    assert f"warning: taskRoleArn (NO_EFFECT): {note['effect']}" in registered.stderr
    misspelt = text.replace("command", "comand")
    assert "comand" in offline("definition", "check", "-", stdin=misspelt, code=2).stderr


def test_a_definition_lives_from_register_to_delete(berth):
    berth("definition", "register", HELLO)
    described = berth("definition", "describe", "hello", "-o", "json").stdout
    assert berth("definition", "register", "-", stdin=described).stdout == "hello:2\n"
    assert "busybox:stable" in berth("definition", "describe", "hello:2").stdout
    berth("definition", "delete", "hello:1", code=1)
    berth("definition", "deregister", "hello:1")
    for flags, name in ([], "hello:2"), (["--inactive"], "hello:1"):
        [row] = rows(berth("definition", "list", *flags).stdout)
        assert row["DEFINITION"] == name
    berth("definition", "delete", "hello:1")
    berth("definition", "describe", "nothing", code=3)


def test_the_cluster_comes_from_the_flag_the_environment_or_an_arn(berth, start_fleet):
    berth("cluster", "create", "gpu", "--tag", "team=ml")
    start_fleet(count=2, cluster="gpu")
    listed = {row["NAME"]: row["INSTANCES"] for row in rows(berth("cluster", "list").stdout)}
    assert listed == {"default": "0", "gpu": "2"}
    in_gpu = {"BERTH_CLUSTER": "gpu"}
    assert "team=ml" in berth("cluster", "describe", env=in_gpu).stdout
    assert berth.json("status", "--cluster", "default", env=in_gpu)["clusterName"] == "default"

    [task] = berth.json("run", berth.register(definition()), "--cluster", "gpu")["tasks"]
    assert berth.task(task["taskArn"])["clusterArn"] == task["clusterArn"]
    berth("cluster", "delete", "gpu", code=1)
    berth("status", "--cluster", "absent", code=3)


def test_instances_are_listed_filtered_and_deregistered(berth, start_fleet):
    start_fleet(count=2, gpus=2, zone="a")
    first, second = rows(berth("instance", "list").stdout)
    assert (first["STATUS"], first["ZONE"], first["CPU"], first["GPUS"]) == (
        "ACTIVE", "a", "0/4096", "0/2")

    def in_rack():
        listing = berth("instance", "list", "--filter", "attribute:rack == 12").stdout
        return [row["ID"] for row in rows(listing)]
    berth("instance", "set-attribute", second["HOST"], "rack=12", "ssd")
    assert in_rack() == [second["ID"]]
    assert re.search(r"^rack +12$", berth("instance", "describe", second["ID"]).stdout, re.M)
    berth("instance", "unset-attribute", second["ID"], "rack")
    assert in_rack() == []
    assert "column" in berth("instance", "list", "--filter", "attribute:rack ==", code=2).stderr

    task = berth.start(definition(), "--instance", second["HOST"])
    assert berth.task(task)["ec2InstanceId"] == second["HOST"]
    berth("instance", "deregister", second["ID"], code=1)
    berth("instance", "deregister", second["ID"], "--force")
    assert [row["ID"] for row in rows(berth("instance", "list").stdout)] == [first["ID"]]


def test_a_prefix_must_be_unique(berth, job):
    ids = berth("run", job, "--count", 17).stdout.split()
    assert berth.task(ids[0][:10])["taskArn"].endswith(ids[0])
    initials = [task[0] for task in ids]
    berth("task", "stop", max(initials, key=initials.count), code=2)
    berth("task", "stop", ids[0], "f" * 32, code=3)
    berth("task", "stop", "", code=2)
    assert len(berth.json("task", "list", "--status", "active")["tasks"]) == 17


def test_the_list_shows_stopped_tasks_and_why(berth, job):
    kept = berth.start(job)
    berth("run", job, "--count", 3, "--started-by", "sweep")
    assert berth("task", "stop", "--started-by", "sweep", "--reason", "bad seed").stdout == (
        "Stopping 3 tasks.\n")
    berth("run", job, "--wait", "--", "false", code=1)
    berth.wait_for_task(kept, "RUNNING")

    active, failed, *swept = rows(berth("task", "list").stdout)
    assert (active["ID"], active["DEFINITION"], active["STATUS"]) == (kept[:8], job, "RUNNING")
    assert (failed["STATUS"], failed["DETAIL"]) == ("STOPPED", "exit 1")
    assert ["bad seed" in row["DETAIL"] for row in swept] == [True] * 3
    short = berth("task", "list", "--status", "stopped", "--last", 2)
    assert len(rows(short.stdout)) == 2
    assert "--last" in short.stderr


def test_lists_and_stops_go_past_one_page(berth, start_fleet):
    start_fleet(count=2, cpu=65536, memory=65536)
    ids = berth("run", berth.register(definition()), "--count", 1100).stdout.split()
    assert [row["ID"] for row in rows(berth("task", "list").stdout)] == [id[:8] for id in ids]
    assert sorted(berth.json("task", "stop", "--all")["taskIds"]) == sorted(ids)


def test_flags_reach_the_task(berth, start_fleet):
    start_fleet(gpus=2)
    task = berth.task(berth.start(
        definition(), "--cpu", "0.5 vCPU", "--memory", "1GB", "--gpus", 2, "-e", "A=b=c",
        "--group", "g", "--tag", "k=v", "--strategy", "spread:attribute:ecs.availability-zone",
        "--constraint", "distinctInstance", "--", "train", "--help", "[a,b]"))
    [override] = task["overrides"]["containerOverrides"]
    assert override["command"] == ["train", "--help", "[a,b]"]
    assert override["environment"] == [{"name": "A", "value": "b=c"}]
    assert (task["cpu"], task["memory"], task["group"]) == ("512", "1024", "g")
    assert len(task["containers"][0]["gpuIds"]) == 2
    assert task["tags"] == [{"key": "k", "value": "v"}]


@pytest.mark.parametrize("sized", [
    definition(container(memoryReservation=16)),
    definition(container(), cpu="256", memory="64"),
    definition(container(), container(name="helper"), cpu="256", memory="64"),
])
def test_cpu_and_memory_resize_a_task_however_it_was_sized(berth, job, sized):
    task = berth.task(berth.start(sized, "--cpu", 512, "--memory", 256))
    assert (task["cpu"], task["memory"]) == ("512", "256")


def test_a_client_token_makes_a_repeat_harmless(berth, job):
    assert berth.start(job, "--client-token", "t") == berth.start(job, "--client-token", "t")
    assert berth.start(job) != berth.start(job)


def test_wait_exits_with_the_code_of_the_container_that_ended_the_task(berth, job):
    assert "stopped: exit 0" in berth("run", job, "--wait", "--", "sleep", 0).stderr
    berth("run", job, "--wait", "--count", 3, "--", "false", code=1)
    with_sidecar = berth.register(definition(container(name="sidecar"), container("sleep", "0")))
    [task] = berth.json("run", with_sidecar, "--wait")["tasks"]
    assert task["lastStatus"] == "STOPPED"


@pytest.mark.parametrize("flags", [
    ["--memory", 2048], ["--count", "many"], ["--container", "absent"],
    ["--memory", 2048, "--queue", "--deadline", "1s"],
    ["--memory", 1024, "--count", 2, "--", "sleep", 0],
])
def test_wait_exits_125_when_the_failure_is_not_the_containers(berth, job, flags):
    berth("run", job, "--wait", *flags, code=125)


def test_wait_never_reports_success_for_a_task_that_was_cut_short(berth, job):
    assert berth("run", job, "--wait", "--max-run-time", 1, code=None).returncode in (125, 137, 143)


def test_wait_survives_a_crash_of_the_server(server, berth, job, spawn):
    blocker = berth.start(job, "--memory", 1024)
    waiter = spawn(BERTH, "run", job, "--queue", "--wait", "--", "false", env=berth.env)
    waiter.wait_for_log("is waiting for room")
    server.kill()
    waiter.wait_for_log("lost the connection to the server")
    server.start()
    berth("task", "stop", blocker)
    assert waiter.wait() == 1


def test_interrupting_wait_leaves_the_task_running(berth, job, spawn):
    waiter = spawn(BERTH, "run", job, "--wait", env=berth.env)
    task = waiter.wait_for_log(r"\((\w+)\) is running")[1]
    assert waiter.stop(signal.SIGINT) == 130
    assert f"berth task stop {task}" in waiter.log()
    assert berth.task(task)["desiredStatus"] == "RUNNING"


def test_a_dry_run_answers_and_starts_nothing(berth, job):
    assert berth.json("run", job, "--dry-run")["verdict"] == "FITS"
    assert berth.json("run", job, "--dry-run", "--gpus", 1, code=5)["verdict"] == "NEVER_FITS"
    assert berth.json("task", "list")["tasks"] == []


def test_what_cannot_be_placed_exits_5_with_the_reason(berth, job):
    result = berth("run", job, "--memory", 400, "--count", 3, code=5)
    assert len(result.stdout.split()) == 2
    assert "Started 2 of 3 tasks." in result.stderr
    assert re.search(r"MEMORY +needs 400 MiB", result.stderr)


def test_a_cluster_without_instances_also_exits_5(berth):
    assert "berth agent" in berth("run", berth.register(definition()), code=5).stderr


def test_a_queued_task_explains_itself_and_starts_when_there_is_room(berth, job):
    blocker = berth.start(job, "--memory", 1024)
    queued = berth("run", job, "--queue", "--priority", -5)
    task = queued.stdout.strip()
    assert "MEMORY" in queued.stderr

    explanation = berth.json("explain", task[:8])
    assert explanation["verdict"] == "FULL"
    assert explanation["summary"]
    text = " ".join(berth("explain", task).stdout.split())
    assert re.match(rf"Task {job} \({task[:8]}\) has waited \w+\. No instance has room", text)
    assert text.count(explanation["nearestMiss"]["shortfalls"][0]["detail"]) == 1
    assert explanation["nearestMiss"]["ec2InstanceId"] in text
    assert text.count(explanation["remedy"]) == 1
    assert re.search(rf"^1 +FULL +MEMORY +{task[:8]}", berth("status").stdout, re.MULTILINE)

    berth("task", "stop", blocker)
    berth.wait_for_task(task, "RUNNING")


def test_explain_takes_a_hosts_name_before_a_tasks_id(berth, job, start_fleet):
    name = berth.start(job)[:8]
    start_fleet(count=1, host_id=name)
    assert berth("explain", name).stdout.startswith("Instance ")
    assert berth("explain", f"task/{name}").stdout.startswith("Task ")


def test_tags_are_added_and_removed_on_every_kind_of_resource(berth, job):
    task = berth.task(berth.start(job))
    for resource in ("cluster/default", f"definition/{job}", f"instance/{task['ec2InstanceId']}",
                     task["taskArn"]):
        berth("tag", "add", resource, "team=ml", "run=12")
        berth("tag", "remove", resource, "team")
        assert rows(berth("tag", "list", resource).stdout) == [{"KEY": "run", "VALUE": "12"}]
    berth("tag", "list", "job", code=2)


def test_users_text_cannot_drive_the_terminal(berth, job):
    text = "a\x1b[2J\nb\x9b"
    task = berth.start(job)
    berth("task", "stop", task, "--reason", text)
    assert berth.wait_for_task(task, "STOPPED")["stoppedReason"] == text
    for words in (["task", "list"], ["task", "describe", task], ["explain", task], [text]):
        result = berth(*words, code=None)
        shown = result.stdout + result.stderr
        assert r"a\x1b[2J\nb" in shown
        assert not re.search("[\x1b\x9b]", shown)


def test_events_miss_and_repeat_nothing_across_a_crash(server, berth, job, spawn):
    def watch(*flags):
        watcher = spawn(BERTH, "events", "--output", "json", *flags, env=berth.env)
        watcher.wait_for_log("Watching")
        return watcher

    def events_until_stop(watcher, task):
        def read():
            events = [json.loads(line) for line in watcher.output().split("\n")[:-1]]
            ends = [index for index, event in enumerate(events) if "task" in event
                    and event["task"]["taskArn"].endswith(task)
                    and event["task"]["lastStatus"] == "STOPPED"]
            return ends and events[:ends[0] + 1]
        return wait_for(read, "the task's last event")

    watcher = watch()
    task = berth.start(job)
    berth.wait_for_task(task, "RUNNING")
    watcher.send_signal(signal.SIGSTOP)
    server.restart()
    berth("task", "stop", task)
    watcher.send_signal(signal.SIGCONT)

    events = events_until_stop(watcher, task)
    versions = [event["task"]["version"] for event in events if "task" in event]
    assert len(versions) >= 3
    assert versions == sorted(set(versions))
    assert events_until_stop(watch("--cursor", events[0]["cursor"]), task) == events[1:]
    assert watcher.stop() == 0
    assert "berth events --cursor " in watcher.log()


def test_daemons_stop_cleanly_on_either_signal(server, start_fleet):
    assert start_fleet().stop(signal.SIGINT) == 0
    assert server.stop(signal.SIGTERM) == 0
    assert server.start().stop(signal.SIGINT) == 0


def test_a_server_whose_port_is_taken_exits_1(server, berth, tmp_path):
    assert "--grpc-addr" in berth("server", "--data-dir", tmp_path / "other", "--grpc-addr",
                                  server.grpc_address, "--http-addr", "127.0.0.1:0", code=1).stderr


def test_a_misspelt_config_stops_the_server_before_it_makes_a_store(offline, tmp_path):
    config = tmp_path / "berth.yaml"
    config.write_text("subnet: []\n")
    error = offline("server", "--data-dir", tmp_path / "data", "--config", config,
                    "--grpc-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0", code=2).stderr
    assert "berth.yaml" in error and "subnets" in error
    assert not (tmp_path / "data").exists()
