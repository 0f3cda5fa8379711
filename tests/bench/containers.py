"""Real containers through Berth, beside `docker run` on the same engine.

scripts/bench runs it as root. It exits with 3 if the target is missed.
docs/internals/performance.md gives the method.
"""

import contextlib
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import IMAGE, DockerHost, Server, container, definition, wait_for  # noqa: E402
from harness.wire import call  # noqa: E402

TASKS = 48
AT_ONCE = 8
STARTS = 5


class Berth:
    def __init__(self, server, host):
        self._server, self._host = server, host
        cpu = len(os.sched_getaffinity(0)) * 1024 // AT_ONCE
        server.cli().register(definition(container("echo", "here", cpu=cpu)))

    def run(self, count):
        """Runs containers, AT_ONCE at a time. Returns what names them, and when the last ended."""
        ids = self._server.cli()("run", "job", "--queue", "--count", count).stdout.split()
        # Frequent polling would take from the cores that are being measured.
        while True:
            time.sleep(0.5)
            tasks = call(self._server, "DescribeTasks", tasks=ids)["tasks"]
            if all(task["lastStatus"] == "STOPPED" for task in tasks):
                return ids, max(task["stoppedAt"] for task in tasks)

    def container_of(self, task):
        return self._host.containers_of(task)["main"]["Id"]


class DockerRun:
    def __init__(self, host):
        self._host = host

    def run(self, count):
        names = [f"plain-{time.time_ns()}-{number}" for number in range(count)]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(self._run_one, names))
        return names, time.time()

    def container_of(self, name):
        return name

    def _run_one(self, name):
        self._host.docker("run", "--name", name, IMAGE, "echo", "here")


def milliseconds_to_first_output(runner, host):
    asked = time.time()
    [name], _ = runner.run(1)
    stamp = host.docker("logs", "--timestamps", runner.container_of(name)).split()[0]
    return 1000 * (datetime.fromisoformat(stamp).timestamp() - asked)


def tasks_a_second(runner, host):
    began = time.time()
    _, ended = runner.run(TASKS)
    states = [one["State"] for one in host.containers()]
    assert [(state["Status"], state["ExitCode"]) for state in states] == [("exited", 0)] * TASKS
    return TASKS / (ended - began)


def remove_containers(host):
    host.docker("container", "prune", "--force")
    wait_for(lambda: not host.docker("ps", "--all", "--quiet"), "an empty engine")


def main(rounds=7):
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        server = Server(folder / "server")
        cleanup.callback(server.kill)
        host = cleanup.enter_context(contextlib.closing(DockerHost(folder))).start()
        # This is how `docker run` pulls. Neither side removes a container while it is timed.
        host.start_agent(server.start(), "--pull=prefer-cached", "--keep-stopped-tasks=100000")
        runners = {"Berth": Berth(server, host), "docker run": DockerRun(host)}
        starts, rates = ({name: [] for name in runners} for _ in range(2))
        for number in range(int(rounds)):
            for name, runner in sorted(runners.items(), reverse=number % 2 == 1):
                starts[name] += [milliseconds_to_first_output(runner, host) for _ in range(STARTS)]
                remove_containers(host)
                rates[name].append(tasks_a_second(runner, host))
                remove_containers(host)

    for name in runners:
        print(f"{name:10}  first output after {statistics.median(starts[name]):.0f} ms "
              f"({min(starts[name]):.0f} to {max(starts[name]):.0f}), "
              f"{statistics.median(rates[name]):.1f} short tasks/s "
              f"({min(rates[name]):.1f} to {max(rates[name]):.1f})")
    ratio = statistics.median(ours / theirs for ours, theirs in zip(*rates.values()))
    print(f"Berth's rate is {ratio:.2f} of docker run's; the target is 1")
    return 0 if ratio >= 1 else 3


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
