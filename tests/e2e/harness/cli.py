"""The `berth` client, and builders for what it is given."""

import json
import re
import subprocess

from .docker_host import IMAGE
from .machine import BERTH, clean_environment
from .waiting import TIMEOUT_SECONDS, wait_for


def container(*command, name="main", **fields):
    """A small container that runs `command`, by default until it is stopped."""
    return {"name": name, "image": IMAGE, "cpu": 16, "memory": 32, "stopTimeout": 2,
            "command": list(command or ("sleep", "86400")), **fields}


def definition(*containers, family="job", **fields):
    return {"family": family, "containerDefinitions": list(containers or [container()]), **fields}


def job_definition(*command, **fields):
    """Batch's definition "work", which runs `command`, by default until it is stopped."""
    return {"jobDefinitionName": "work", "type": "container", **fields, "containerProperties": {
        "image": IMAGE, "vcpus": 1, "memory": 32, "command": list(command or ("sleep", "86400"))}}


def rows(table):
    """A table's rows as dicts, cut at the columns where its headings start."""
    heading, *lines = table.splitlines()
    starts = [match.start() for match in re.finditer(r"\S+", heading)]
    spans = list(zip(heading.split(), starts, starts[1:] + [None]))
    return [{name: line[start:end].strip() for name, start, end in spans} for line in lines]


def words(text):
    """`text` on one line, with single spaces."""
    return " ".join(text.split())


class Cli:
    """Runs client commands against one server: berth("task", "list").stdout."""

    def __init__(self, address, cluster=None, env=None, binary=BERTH):
        self.binary = binary
        self.env = {"BERTH_SERVER": address, **({"BERTH_CLUSTER": cluster} if cluster else {}),
                    **(env or {})}

    def __call__(self, *words, code=0, stdin="", env=None, timeout=TIMEOUT_SECONDS):
        """Returns the CompletedProcess, and fails unless it exits with `code`; None allows any."""
        result = subprocess.run(
            [self.binary, *map(str, words)], env=clean_environment(**{**self.env, **(env or {})}),
            input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout)
        assert code is None or result.returncode == code, (
            f"berth {words} exited with {result.returncode}, not {code}:\n"
            f"{result.stdout}{result.stderr}")
        return result

    def json(self, *words, **options):
        return json.loads(self("--output", "json", *words, **options).stdout)

    def register(self, task_definition):
        """Registers a dict, and returns "family:revision"."""
        return self("definition", "register", "-", stdin=json.dumps(task_definition)).stdout.strip()

    def start(self, task_definition, *flags):
        """Runs one task from a dict or a registered name, and returns its id."""
        if isinstance(task_definition, dict):
            task_definition = self.register(task_definition)
        [task_id] = self("run", task_definition, *flags).stdout.split()
        return task_id

    def task(self, task_id):
        return self.json("task", "describe", task_id)["tasks"][0]

    def wait_for_task(self, task_id, status, timeout=TIMEOUT_SECONDS):
        """Returns the task once it has this lastStatus. Fails at once if it stops instead."""
        def reached():
            task = self.task(task_id)
            assert task["lastStatus"] != "STOPPED" or status == "STOPPED", f"it stopped: {task}"
            return task if task["lastStatus"] == status else None
        return wait_for(reached, lambda: f"{status} in {self.task(task_id)}", timeout)

    def instances(self):
        return self.json("instance", "list")["containerInstances"]

    def connected_instances(self):
        return self.json("status")["connectedInstances"]

    def wait_for_instances(self, count, process=None):
        """Waits until `count` agents are connected. Fails at once if `process` ends instead."""
        def joined():
            assert process is None or process.running, f"it exited:\n{process.log()}"
            return self.connected_instances() >= count
        wait_for(joined, f"{count} connected instances")
