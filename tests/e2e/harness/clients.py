"""Clients that use any of several servers, retry as real ones do, and keep a history."""

import collections
import concurrent.futures
import contextlib
import http.client
import itertools
import random
import threading
import time

from .cli import container, definition
from .history import NEVER, Call, Outcome, Task, answered
from .ledger import SHAPES, Ledger, exclusive_holdings, in_pages, usage
from .waiting import TIMEOUT_SECONDS, wait_for
from .wire import call, ids_of, list_tasks, receive, send

CLIENTS = 6
REGISTERS = ("a", "b", "c")
# Together the clients want more than the fleet has, so whatever is freed is soon booked again.
TASKS_PER_CLIENT = 10
# Shorter than a failover, so that servers are left with calls whose clients have moved on.
PATIENCE_SECONDS = 2
# Between one client's calls. It leaves the servers a share of a small machine.
PAUSE_SECONDS = 0.01

# `read` makes a Call's value of the reply. Without one, the value is `value`.
Request = collections.namedtuple("Request", "kind key value operation fields read")


def tasks_of(reply):
    return [Task(*ids_of([task["taskArn"]]), task.get("containerInstanceArn"),
                 exclusive_holdings(task), usage(task)) for task in reply["tasks"]]


def needs_of(reply):
    return [Task(*ids_of([task["taskArn"]]), None, [], {}) for task in reply["tasks"]]


class Clients:
    """For servers that have Ledger.CONFIG, and a fleet with Ledger.FLEET's flags.

    The registers are tags of the default cluster. Needs go to the cluster "elastic", whose default
    provider must have machines of 1,024 CPU units.
    """

    def __init__(self, servers):
        self.history = []
        self._servers = servers
        self._numbers = itertools.count()
        self._ending = threading.Event()
        self._workers = []
        for task_definition in [*(shape[0] for shape in SHAPES.values()),
                                definition(container(cpu=1024), family="whole")]:
            call(servers[0], "RegisterTaskDefinition", **task_definition)
        self._cluster = call(servers[0], "DescribeClusters")["clusters"][0]["clusterArn"]

    @contextlib.contextmanager
    def working(self):
        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
            self._workers = [pool.submit(self._work, random.Random(n)) for n in range(CLIENTS)]
            try:
                yield
            finally:
                self._ending.set()
        for worker in self._workers:
            worker.result()

    def wait_for_progress(self, calls=100):
        """Waits until so many calls that begin from now on have been answered."""
        since = time.monotonic()

        def enough():
            for worker in self._workers:
                assert not worker.done(), worker.result()
            return sum(since < one.start and one.end != NEVER for one in self.history) >= calls
        wait_for(enough, f"{calls} more answers")

    def write(self, register):
        value = f"value-{next(self._numbers)}"
        return Request("write", register, value, "TagResource", {
            "resourceArn": self._cluster, "tags": [{"key": register, "value": value}]}, None)

    def read(self, register):
        return Request(
            "read", register, None, "ListTagsForResource", {"resourceArn": self._cluster},
            lambda reply: {tag["key"]: tag["value"] for tag in reply["tags"]}.get(register))

    def need(self):
        token = f"need-{next(self._numbers)}"
        return Request("need", token, None, "RunTask", {
            "cluster": "elastic", "taskDefinition": "whole", "clientToken": token,
            "startedBy": token}, needs_of)

    def begin(self, request, server, timeout=TIMEOUT_SECONDS):
        """Sends a request. Returns a function that waits for the answer, and gives the Call."""
        attempt = Call(request.kind, request.key, request.value, time.monotonic(), NEVER)
        link = None
        with contextlib.suppress(OSError, http.client.HTTPException):
            link = send(server, request.operation, request.fields, timeout)

        def finish():
            result = attempt
            with contextlib.suppress(OSError):
                if link:
                    reply = receive(link)
                    result = attempt._replace(
                        end=time.monotonic(),
                        value=request.read(reply) if request.read else request.value)
            self.history.append(result)
            return result
        return finish

    def insist(self, request, servers=None, dice=random):
        """Repeats a request on any server until it is answered, and gives that Call."""
        def attempt():
            # An unanswered write may have taken effect, and no two writes may have one value.
            sent = self.write(request.key) if request.kind == "write" else request
            made = self.begin(sent, dice.choice(servers or self._servers), PATIENCE_SECONDS)()
            return made.end != NEVER and made
        return wait_for(attempt, f"an answer to {request}")

    def outcome(self, launched):
        """Ends the history with a read of each register on each server, and takes stock."""
        registers = {one.key for one in self.history if one.kind == "write"}
        for server, register in itertools.product(self._servers, registers):
            assert self.begin(self.read(register), server)().end != NEVER
        server, tasks = self._servers[0], []
        for cluster in ("default", "elastic"):
            ids = {task for status in ("RUNNING", "STOPPED")
                   for task in list_tasks(server, cluster=cluster, desiredStatus=status)}
            for page in in_pages(list(ids)):
                tasks += call(server, "DescribeTasks", cluster=cluster, tasks=page)["tasks"]
        by_id = dict(zip(ids_of(task["taskArn"] for task in tasks), tasks))
        marks = {}
        for revision in {one.value for one in answered(self.history, "define")}:
            found = call(server, "DescribeTaskDefinition", taskDefinition=f"job:{revision}")
            [marks[revision]] = found["taskDefinition"]["containerDefinitions"][0]["command"]
        return Outcome(
            tokens={name: task["startedBy"] for name, task in by_id.items()},
            wanted={name for name, task in by_id.items() if task["desiredStatus"] == "RUNNING"},
            marks=marks, capacity=Ledger.FLEET, launched=set(launched))

    def _work(self, dice):
        live, made = [], []
        while not self._ending.wait(PAUSE_SECONDS):
            roll = dice.random()
            if roll < 0.55:
                # These are not repeated: a second attempt would be a second write.
                request = dice.choice([self.read, self.read, self.write, self.write, self._define])
                self.begin(request(dice.choice(REGISTERS)), dice.choice(self._servers),
                           PATIENCE_SECONDS)()
            elif roll < 0.65 and made:
                self.insist(dice.choice(made[-5:]), dice=dice)
            elif dice.randint(1, TASKS_PER_CLIENT) <= len(live) - TASKS_PER_CLIENT // 3:
                task = live.pop(dice.randrange(len(live))).id
                stop = Request("stop", task, None, "StopTask", {"task": task}, None)
                self.insist(stop, dice=dice)
            else:
                request = self._run(dice)
                if tasks := self.insist(request, dice=dice).value:
                    live += tasks
                    made.append(request)

    def _define(self, name):
        mark = f"{name}-{next(self._numbers)}"
        return Request("define", mark, None, "RegisterTaskDefinition", definition(container(mark)),
                       lambda reply: reply["taskDefinition"]["revision"])

    def _run(self, dice):
        family, token = dice.choice(list(SHAPES)), f"token-{next(self._numbers)}"
        return Request("run", token, None, "RunTask", {
            "taskDefinition": family, "count": dice.randint(1, 3), "clientToken": token,
            "startedBy": token, **SHAPES[family][1]}, tasks_of)
