"""A cluster that the last release has filled with data and containers, for the upgrade tests."""

import json

from .cli import container, definition, job_definition
from .machine import BERTH
from .waiting import wait_for

AT_ONCE = ("--settle-time=0", "--deregistration-delay=0", "--wait")
SECRET = [{"name": "WORD", "valueFrom": "word"}]
# It says the secret, and exits with 0 once the test has made the file.
SAYS_AND_WAITS = ("sh", "-c", 'echo "said $WORD"; until [ -e /done ]; do sleep 0.2; done')


def lost_from(before, after, path=""):
    """Describes each value in `before` that `after` lacks or has changed. `after` may have more."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [loss for key, value in before.items()
                for loss in lost_from(value, after.get(key), f"{path}.{key}")]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [loss for index, pair in enumerate(zip(before, after))
                for loss in lost_from(*pair, f"{path}[{index}]")]
    return [] if before == after else [f"{path} was {before!r}, and is {after!r}"]


class ReleasedCluster:
    """Fills a secured `server` that runs the release, through the release's own CLI and agent."""

    CONFIG = {"subnets": [{"id": "net", "zone": "a", "cidr": "10.80.0.0/24"}]}

    def __init__(self, server, host, spawn):
        self.server, self.host, self._spawn = server, host, spawn
        self._release = server.binary
        self._run_meanwhile = []  # Tasks of the new agent under the release's server.
        self.berth = berth = server.cli(binary=self._release)
        self._deployer = server.cli(key=server.make_key("ci", "deployer"))
        self._spare_token = berth("token", "create", "--uses", "1").stdout.strip()
        token = berth("token", "create", "--uses", "1").stdout.strip()
        host.start_agent(server, "--zone", "a", env={"BERTH_JOIN_TOKEN": token},
                         binary=self._release)
        # From now on the agent has only what is in its state folder.
        host.agent.env = {}
        berth("secret", "put", "word", stdin="sesame")
        self._add_tasks()
        self._add_jobs()
        self._answers = self._ask(berth)
        self._containers = self._runs_of_containers()
        self._events = self._read_events(until=self._marker)
        self._identity = self._identity_files()

    def _add_tasks(self):
        berth = self.berth
        self._stopped = berth.start(definition(container("echo", "kept output"), family="hello"))
        berth.wait_for_task(self._stopped, "STOPPED")
        says = container(*SAYS_AND_WAITS, secrets=SECRET)
        ports = [{"containerPort": 80}]
        self._running = [
            self._start_with_exec(definition({**says, "portMappings": ports}, family="bridged")),
            self._start_with_exec(
                definition(says, family="own", networkMode="awsvpc"),
                networkConfiguration={"awsvpcConfiguration": {"subnets": ["net"]}})]
        for task in self._running:
            berth.wait_for_task(task, "RUNNING")
            wait_for(lambda: "said sesame" in berth("logs", task).stdout, "its output")
        web = berth.register(definition(family="web"))
        berth("service", "create", "web", web, "--count", "2", *AT_ONCE)
        berth("service", "create", "each", web, "--daemon", *AT_ONCE)
        self._waiting = berth.start(definition(container(memory=2**24), family="huge"), "--queue")

    def _start_with_exec(self, document, **request):
        """The release's CLI cannot set enableExecuteCommand, which later servers enforce."""
        [task] = self.server.boto3_client().run_task(
            taskDefinition=self.berth.register(document), enableExecuteCommand=True,
            **request)["tasks"]
        return task["taskArn"].rpartition("/")[2]

    def _add_jobs(self):
        berth = self.berth
        berth("queue", "create", "main")
        berth("job", "definition", "register", "-", stdin=json.dumps(job_definition("true")))

        def submit(*words):
            return berth("job", "submit", "work", "--vcpus", "0.25", *words).stdout.strip()
        done, running = submit(), submit("--", *SAYS_AND_WAITS)
        self._jobs = [done, running, submit("--after", running)]
        self._wait_for_jobs(["SUCCEEDED", "RUNNING", "PENDING"])
        self._marker = berth.start("huge", "--queue")

    def _describe_jobs(self, berth):
        return berth.json("job", "describe", *self._jobs)["jobs"]

    def _wait_for_jobs(self, statuses):
        def current():
            return [job["status"] for job in self._describe_jobs(self.berth)]
        wait_for(lambda: current() == statuses, lambda: f"{statuses}, not {current()}")

    def _ask(self, berth):
        """What the server says about everything that the release made."""
        [instance] = berth.instances()
        # These describe the current connection, and the agent's program.
        for volatile in ("version", "versionInfo"):
            del instance[volatile]
        # The release does not book a dynamic port. Later servers do, also for the release's tasks.
        if self.server.binary == self._release:
            [binding, *_] = berth.task(self._running[0])["containers"][0]["networkBindings"]
            [ports] = [one for one in instance["remainingResources"] if one["name"] == "PORTS"]
            ports["stringSetValue"] = sorted(
                [*ports["stringSetValue"], str(binding["hostPort"])], key=int)
        return {
            "instance": instance,
            "definitions": [berth.json("definition", "describe", family)
                            for family in ("hello", "bridged", "own", "web", "huge")],
            "tasks": [berth.task(task) for task in [self._stopped, *self._running, self._waiting]],
            "services": [berth.json("service", "describe", name) for name in ("web", "each")],
            "jobs": self._describe_jobs(berth),
            **{kind: berth.json(*kind.split(), "list")
               for kind in ("queue", "job definition", "key", "secret", "token")}}

    def _runs_of_containers(self):
        """The pid and the start of each container, which any restart would change."""
        return {one["Id"]: (one["State"]["Pid"], one["State"]["StartedAt"])
                for one in self.host.containers()}

    def _running_containers(self):
        return {name: run for name, run in self._runs_of_containers().items() if run[0] != 0}

    def _read_events(self, until):
        """The events from the first to the one that first names the task `until`."""
        first = self.berth.json("store", "status")["storeId"][:8] + "-0"
        reader = self._spawn(self._release, "events", "--cursor", first, "-o", "json",
                             name="events", env=self.berth.env)
        wait_for(lambda: until in reader.output().rpartition("\n")[0], "the events")
        reader.kill()
        lines = reader.output().splitlines()
        count = next(number for number, line in enumerate(lines, 1) if until in line)
        return [json.loads(line) for line in lines[:count]]

    def _identity_files(self):
        return [(self.host.state_dir / name).read_bytes()
                for name in ("local-key", "server-ca.pem")]

    def upgrade(self, part):
        """Stops the "server" or the "agent", and starts the current build in its place.

        The current server refuses the release's agent, which leaves its containers running.
        """
        agent = self.host.agent
        if part == "server":
            assert self.server.stop() == 0
            self.server.binary = BERTH
            self.server.start()
            if self._release in agent.command:
                agent.wait_for_log("too old for this server.*upgrade the agent")
                assert lost_from(self._containers, self._runs_of_containers()) == []
                return
        else:
            assert agent.stop() == 0
            wait_for(lambda: self.berth.connected_instances() == 0, "the agent to leave")
            # Without an agent, this output can come only from the server's store.
            assert "kept output" in self.berth("logs", self._stopped).stdout
            agent.command[agent.command.index(self._release)] = BERTH
            agent.start()
        self.berth.wait_for_instances(1, agent)

    def _check_output(self, berth):
        """The release's server cannot read from a new agent, which sends all after the upgrade."""
        if self.server.binary != self._release:
            assert "kept output" in berth("logs", self._stopped).stdout
        for task in [*self._running, *self._run_meanwhile]:
            if self.server.binary == self._release:
                assert "until the server has been upgraded" in berth("logs", task, code=1).stderr
            else:
                wait_for(lambda: berth("logs", task).stdout == "said sesame\n", "its output")

    def check_that_all_is_kept(self, restored=False):
        """A server that was `restored` refuses the cursors of earlier events, by design."""
        for berth in (self.berth, self.server.cli()):
            assert lost_from(self._answers, self._ask(berth)) == []
            self._check_output(berth)
        if not restored:
            assert lost_from(self._events, self._read_events(until=self._marker)) == []
        assert lost_from(self._containers, self._runs_of_containers()) == []
        assert self._running_containers().keys() <= self._containers.keys()
        assert self._identity_files() == self._identity
        for task in self._running:
            # The address was made by the release's agent, and is in the container's environment.
            page = self._deployer("exec", task, "--", "sh", "-c",
                                  'wget -qO- "$ECS_CONTAINER_METADATA_URI_V4/task"')
            assert json.loads(page.stdout)["TaskARN"].endswith(task)

    def release_held_work(self):
        """The release's agent keeps no ledger, so what waited in a backup is held."""
        berth = self.server.cli()
        [held] = berth.json("store", "status")["heldWork"]
        assert {self._waiting, self._jobs[2]} <= set(held["ids"])
        berth("store", "release", "--all")
        wait_for(lambda: not berth.json("store", "status").get("heldWork"), "the hold to end")
        # Its hold and its release are changes of the waiting task.
        before, now = self._answers["tasks"][-1], berth.task(self._waiting)
        assert int(now["version"]) > int(before["version"])
        before["version"] = now["version"]

    def check_that_new_work_runs(self):
        says = definition(container("sh", "-c", 'echo "said $WORD"', secrets=SECRET))
        name = self._deployer.register(says)
        if self.server.binary != self._release:
            assert "said sesame" in self._deployer("run", name, "--wait").stdout
            return
        task = self._deployer.start(name)
        assert self._deployer.wait_for_task(task, "STOPPED")["containers"][0]["exitCode"] == 0
        self._run_meanwhile.append(task)

    def check_that_old_work_ends(self):
        """What the release started ends in the usual ways, and its spare join token works."""
        berth = self.server.cli()
        exits, stopped = self._running
        berth("exec", exits, "--", "touch", "/done", code=None)
        assert berth.wait_for_task(exits, "STOPPED")["containers"][0]["exitCode"] == 0
        berth("task", "stop", stopped)
        berth.wait_for_task(stopped, "STOPPED")
        assert None not in self.host.containers_of(stopped)

        job_task = self._describe_jobs(berth)[1]["container"]["taskArn"]
        berth("exec", job_task, "--", "touch", "/done", code=None)
        self._wait_for_jobs(["SUCCEEDED"] * 3)
        for name in ("web", "each"):
            berth("service", "delete", name, "--force")
        wait_for(lambda: not self._running_containers(), "the services' containers to stop")

        berth.wait_for_instances(2, self._spawn(
            BERTH, "fleet", "--server", self.server.grpc_address, "--cpu=1024", f"--memory={2**25}",
            env={"BERTH_JOIN_TOKEN": self._spare_token}))
        berth.wait_for_task(self._waiting, "RUNNING")
