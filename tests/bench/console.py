"""What the console costs on a large fleet: /usr/bin/python3 tests/bench/console.py [INSTANCES]."""

import contextlib
import json
import statistics
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import BERTH, Process, Server, container, definition, wait_for  # noqa: E402
from harness.browser import Browser  # noqa: E402

ROUNDS = 15
# Resolves to the milliseconds from the start of navigation to the frame that has the map.
DRAWN = """new Promise((done) => {
  const look = () => requestAnimationFrame(
    document.querySelector("canvas") ? () => done(performance.now()) : look);
  look();
})"""


def fill(server, folder, cleanup, instances):
    """Three tasks for each instance, and one that can never fit, whose id is returned."""
    berth = server.cli()
    for zone in "ab":
        fleet = Process([BERTH, "fleet", f"--count={instances // 2}", "--cpu=8192", "--enis=4",
                         "--memory=32768", f"--zone={zone}"], folder / f"{zone}.log", berth.env)
        cleanup.callback(fleet.start().kill)
    wait_for(lambda: berth.connected_instances() == instances, "the fleet", timeout=600)
    for cpu, memory in [(512, 6000), (2048, 2048), (1024, 4096)]:
        name = berth.register(definition(container(cpu=cpu, memory=memory)))
        berth("run", name, "--count", instances, "--strategy=random")
    wait_for(lambda: berth.json("status")["pendingTasks"] == 0, "the tasks", timeout=600)
    return berth.start(definition(container(cpu=65536), family="giant"), "--queue")


def time_call(server, method, **request):
    """The engine is held for less than the whole call takes."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    took = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        with direct.open(f"{server.url}/console/api/{method}", json.dumps(request).encode()) as got:
            size = len(got.read())
        took.append(1000 * (time.perf_counter() - began))
    print(f"{method:17} least {min(took):5.1f} ms, median {statistics.median(took):5.1f} ms, "
          f"{size:,} bytes")


def main(instances=10_000):
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        server = Server(folder / "server")
        cleanup.callback(server.kill)
        stuck = fill(server.start(), folder, cleanup, int(instances))
        time_call(server, "MapFleet", maxResults=1000)
        time_call(server, "Explain", id=stuck)
        time_call(server, "SummarizeCluster")
        time_call(server, "SurveyCluster")

        browser = cleanup.enter_context(contextlib.closing(Browser()))
        loads = []
        for _ in range(3):
            browser.start({})
            browser.open(server.url + "/#/default")
            loads.append(round(browser.evaluate(DRAWN)))
        browser.shows(f"{int(instances):,} hosts", "never fits")
        print(f"The overview with its map, from an empty cache: {loads} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
