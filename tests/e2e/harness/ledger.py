"""A load that remembers what it was told, and holds the server to it after a fault."""

import collections
import concurrent.futures
import contextlib
import itertools
import random

from .cli import container, definition
from .waiting import wait_for
from .wire import call, ids_of, list_tasks

CLIENTS = 6
# Together the clients want more than the fleet has, so whatever is freed is soon booked again.
TASKS_PER_CLIENT = 12
GPU = {"resourceRequirements": [{"type": "GPU", "value": "1"}]}
SHAPES = {
    "gpu": (definition(container(cpu=256, **GPU), family="gpu"), {}),
    "port": (definition(container(portMappings=[{"containerPort": 80, "hostPort": 80}]),
                        family="port"), {}),
    "eni": (definition(container(memory=512), family="eni", networkMode="awsvpc"),
            {"networkConfiguration": {"awsvpcConfiguration": {"subnets": ["subnet-a"]}}}),
    "cpu": (definition(container(cpu=768), family="cpu"), {}),
}


def in_pages(ids):
    return [ids[start:start + 1000] for start in range(0, len(ids), 1000)]


def exclusive_holdings(task):
    """What no other task may have while this one has not stopped."""
    host, [main] = task["containerInstanceArn"], task["containers"]
    held = [("gpu", host, gpu) for gpu in main.get("gpuIds", [])]
    held += [("address", detail["value"]) for attachment in task.get("attachments", [])
             for detail in attachment["details"] if detail["name"] == "privateIPv4Address"]
    return held + [("port", host, 80)] * (task["group"] == "family:port")


def usage(task):
    """The amounts that it takes of its host's."""
    [main] = SHAPES[task["group"].removeprefix("family:")][0]["containerDefinitions"]
    return {"cpu": main["cpu"], "memory": main["memory"],
            "enis": int(task["group"] == "family:eni")}


class Ledger:
    """For a server that has CONFIG, and a fleet with FLEET's flags."""

    CONFIG = {"subnets": [{"id": "subnet-a", "zone": "a", "cidr": "10.80.0.0/27"}]}
    FLEET = {"count": 8, "cpu": 2048, "memory": 2048, "gpus": 2, "enis": 2, "zone": "a"}

    def __init__(self, server):
        self._server = server
        self._numbers = itertools.count()
        self._runs = {}  # By token: the request, and the ids that it was answered with.
        self._unanswered = {}  # By token: the request.
        self._stopped = set()
        self._unsure_stops = set()
        self._maybe_holding = set()  # A task keeps its resources for a while after its stop.
        self._definitions = {}  # By ARN: the mark in it.
        self._live = [[] for _ in range(CLIENTS)]
        self._checked = (set(), set())
        self.writes = 0
        self.retries = 0
        self.kinds_held = set()
        for task_definition, _ in SHAPES.values():
            call(server, "RegisterTaskDefinition", **task_definition)

    @contextlib.contextmanager
    def load(self, writes=20):
        """Enters once so many writes are acknowledged. The body must make the server exit."""
        goal = self.writes + writes
        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(self._work, live) for live in self._live]
            try:
                wait_for(lambda: self.writes >= goal or any(c.done() for c in clients), "writes")
                yield
            finally:
                self._server.kill()
        for client in clients:
            client.result()
        assert self.writes >= goal

    def recover(self):
        """Checks a restarted server, repeats the calls that got no answer, and checks it again."""
        self._check_bookings()
        self.check(everything=False)
        self._server.cli().wait_for_instances(self.FLEET["count"])
        for live, (token, request) in zip(self._live, list(self._unanswered.items())):
            live += self._run(token, request)
            self.retries += 1
        for task in list(self._unsure_stops):
            self._stop(task)
        assert list_tasks(self._server) == sorted(sum(self._live, []))
        self._check_bookings()

    def check(self, everything=True):
        """Requires every acknowledged write, or those since the last check."""
        old_tokens, old_definitions = (set(), set()) if everything else self._checked
        owners = {}
        for token in self._runs.keys() - old_tokens:
            request, ids = self._runs[token]
            owners.update(dict.fromkeys(ids, token))
            # A call that made nothing leaves no receipt.
            assert not ids or self._ask(request) == ids, f"{token} gave another result"
        for task in self._describe(list(owners)):
            [task_id] = ids_of([task["taskArn"]])
            assert task["startedBy"] == owners[task_id]
            if task_id not in self._unsure_stops:
                assert (task["desiredStatus"] == "STOPPED") == (task_id in self._stopped), task
        live = set(list_tasks(self._server))
        assert not live & self._stopped, "a stop was forgotten"
        assert live >= set(sum(self._live, [])), "a task was lost"
        for arn in self._definitions.keys() - old_definitions:
            found = call(self._server, "DescribeTaskDefinition", taskDefinition=arn)
            [main] = found["taskDefinition"]["containerDefinitions"]
            assert main["command"] == [self._definitions[arn]]
        self._checked = (set(self._runs), set(self._definitions))

    def audit(self):
        """After recover(): everything is there, nothing else is, and all that was freed is back."""
        self.check()
        wait_for(lambda: self._check_bookings() and not self._maybe_holding & self._stopped,
                 "the stops to complete")
        assert list_tasks(self._server, desiredStatus="STOPPED") == sorted(self._stopped)
        free = {instance["containerInstanceArn"]: resource["integerValue"]
                for instance in self._server.cli().instances()
                for resource in instance["remainingResources"] if resource["name"] == "CPU"}
        used = self._check_bookings()
        assert free == {host: self.FLEET["cpu"] - used["cpu", host] for host in free}

    def _work(self, live):
        with contextlib.suppress(ConnectionError):
            while True:
                number = next(self._numbers)
                dice = random.Random(number)
                if dice.random() < 0.1:
                    self._register(f"mark-{number}")
                elif dice.randint(1, TASKS_PER_CLIENT) <= len(live) - TASKS_PER_CLIENT // 3:
                    self._stop(live.pop(dice.randrange(len(live))))
                else:
                    family, token = dice.choice(list(SHAPES)), f"token-{number}"
                    live += self._run(token, {"taskDefinition": family, "count": dice.randint(1, 3),
                                              "clientToken": token, "startedBy": token,
                                              **SHAPES[family][1]})

    def _register(self, mark):
        made = call(self._server, "RegisterTaskDefinition", **definition(container(mark)))
        arn = made["taskDefinition"]["taskDefinitionArn"]
        assert self._definitions.setdefault(arn, mark) == mark, f"{arn} was given out twice"
        self.writes += 1

    def _ask(self, request):
        return ids_of(task["taskArn"] for task in call(self._server, "RunTask", **request)["tasks"])

    def _run(self, token, request):
        self._unanswered[token] = request
        ids = self._ask(request)
        self._runs[token] = (self._unanswered.pop(token), ids)
        self.writes += bool(ids)
        return ids

    def _stop(self, task):
        self._unsure_stops.add(task)
        self._maybe_holding.add(task)
        call(self._server, "StopTask", task=task)
        self._stopped.add(task)
        self._unsure_stops.remove(task)
        self.writes += 1

    def _describe(self, ids):
        for page in in_pages(ids):
            response = call(self._server, "DescribeTasks", tasks=page)
            assert response["failures"] == []
            yield from response["tasks"]

    def _check_bookings(self):
        """Returns what the tasks use, by resource and host."""
        tasks = list(self._describe([*{*list_tasks(self._server), *self._maybe_holding}]))
        self._maybe_holding = set(ids_of(
            task["taskArn"] for task in tasks if task["lastStatus"] != "STOPPED"))
        used, held = collections.Counter(), collections.Counter()
        for task in tasks:
            if task["lastStatus"] != "STOPPED":
                host = task["containerInstanceArn"]
                used.update({(name, host): amount for name, amount in usage(task).items()})
                held.update(exclusive_holdings(task))
        assert [key for key, count in held.items() if count > 1] == [], "booked twice"
        assert [key for key, amount in used.items() if amount > self.FLEET[key[0]]] == []
        self.kinds_held.update(key[0] for key in held)
        return used
