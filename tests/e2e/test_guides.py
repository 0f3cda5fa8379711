"""Types each guide's commands, as a reader would, and expects the output that the guide shows."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import (BERTH, ROOT, clean_environment, require_program, require_tool, wait_for,
                     words)
from harness.machine import SYSTEM_PATH

GUIDES = sorted(page for page in (ROOT / "docs").rglob("*.md") if "```console" in page.read_text())
# Only these are typed again until their output is as shown.
READS = re.compile(r"berth (status|explain|\w+ list)\b")
# Ids and ages.
VARYING = re.compile(r"\b(?:[0-9a-f]{8,}|\d+s)\b")


def steps_of(guide):
    """Each command, and the lines that are shown below it."""
    blocks = re.findall(r"```console\n(.*?)```", guide.read_text(), re.DOTALL)
    steps = [step.splitlines() for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]
    return [(command, shown) for command, *shown in steps]


def shows(output, lines):
    """Whether the output has these lines in this order, where "..." stands for anything."""
    rest = iter(VARYING.sub("#", words(line)) for line in output.splitlines())
    patterns = [".*".join(map(re.escape, VARYING.sub("#", words(line)).split("...")))
                for line in lines]
    return all(any(re.fullmatch(pattern, line) for line in rest)
               for pattern in patterns if pattern != ".*")


class Shell:
    """Keeps its variables from one command to the next."""

    def __init__(self, host, folder, env):
        self._host, self._folder, self._env = host, folder, env
        self.background = []

    def type(self, command):
        """Returns the exit code and the output."""
        if command.endswith(" &"):
            with open(self._folder / f"background-{len(self.background)}.log", "w") as log:
                self.background.append(self._start(command[:-2], log))
            return 0, ""
        process = self._start(f"set -a\n{command}\ncode=$?\nenv -0 >.env\nexit $code",
                              subprocess.PIPE)
        output = process.communicate(timeout=120)[0]
        pairs = (self._folder / ".env").read_text().split("\0")[:-1]
        self._env = dict(pair.split("=", 1) for pair in pairs)
        return process.returncode, output

    def _start(self, script, output):
        return subprocess.Popen(
            self._host.inside("bash", "-c", script), cwd=self._folder, env=self._env, text=True,
            stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT,
            start_new_session=True)

    def close(self):
        for process in self.background:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def shell(shared_docker_host, tmp_path, cleanup):
    require_program("protoc")
    shared_docker_host.import_image("busybox:stable")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/berth").symlink_to(BERTH)
    (tmp_path / "bin/aws").symlink_to(require_tool("aws"))
    shell = Shell(shared_docker_host, tmp_path, clean_environment(
        PATH=f"{tmp_path}/bin:{SYSTEM_PATH}", HOME=tmp_path, AWS_EC2_METADATA_DISABLED="true",
        DOCKER_HOST=f"unix://{shared_docker_host.socket}"))
    cleanup.callback(shell.close)
    return shell


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_works_as_it_is_written(shell, guide):
    steps = steps_of(guide)
    assert len(steps) >= 5
    for command, shown in steps:
        outputs = []

        def works():
            code, output = shell.type(command)
            outputs.append(output)
            return code == 0 and shows(output, shown)
        wait_for(works, lambda: f"{shown} from `{command}`, and got:\n{outputs[-1]}",
                 timeout=60 if READS.match(command) else 0)
    assert all(process.poll() is None for process in shell.background)


def test_only_ids_ages_and_dots_may_differ():
    assert shows("a\nTask  0123abcd waited 5s\nb", ["Task fedcba98 waited 0s", "...", "b"])
    assert not shows("Tasks 3 running", ["Tasks 2 running"])
    assert not shows("a\nb", ["b", "a"])
    assert not shows("x STOPPED y", ["... STOPPED ...", "... STOPPED ..."])
