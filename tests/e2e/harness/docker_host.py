"""A host with real containers."""

import contextlib
import functools
import json
import secrets
import shutil
import subprocess
from pathlib import Path

from .machine import BERTH, ROOT, clean_environment, require_docker
from .process import Process
from .relay import Relay
from .waiting import TIMEOUT_SECONDS

IMAGE = "berth-test/busybox:1"


def _run(*command, check=True, stdin=b"", timeout=TIMEOUT_SECONDS):
    result = subprocess.run([str(word) for word in command], input=stdin, capture_output=True,
                            env=clean_environment(), timeout=timeout)
    assert not check or result.returncode == 0, f"{command}: {result.stderr.decode()}"
    return result.stdout


@functools.cache
def busybox_tar():
    return _run(ROOT / "scripts/lib/busybox-image")


class DockerHost:
    """A network namespace with its own Docker engine, which has IMAGE, and an agent.

    It has no network but loopback. The server's address works inside it through `relay`, whose
    cut() and mend() make a partition. `folder` is deleted with it, mounts and all.
    """

    def __init__(self, log_folder, engine_flags=()):
        require_docker()
        # The name is also containerd's namespace, which may not have mkdtemp's underscores.
        self.folder = Path(f"/tmp/berth-{secrets.token_hex(4)}")
        self.folder.mkdir(mode=0o700)
        self.namespace = self.name = self.folder.name
        self.socket = self.folder / "docker.sock"
        self.state_dir = self.folder / "agent"
        self.agent = None
        self.relay = None
        self._engine_flags = list(engine_flags)
        self._log_folder = log_folder

    def start(self):
        self.start_engine()
        self.import_image(IMAGE)
        return self

    def start_engine(self, *flags):
        self._engine("start", *self._engine_flags, *flags)

    def stop_engine(self):
        """Stops the engine and its containers, as a shutdown of the host would."""
        self._engine("stop")

    def import_image(self, name):
        self.docker("import", "--change", "ENV PATH=/bin", "--change", 'CMD ["sh"]', "-", name,
                    stdin=busybox_tar())

    def inside(self, *command):
        """The words that run `command` in the namespace."""
        return ["nsenter", f"--net=/run/netns/{self.namespace}", *command]

    def run(self, *command, **options):
        """Runs a command in the namespace, and returns its standard output."""
        return _run(*self.inside(*command), **options).decode()

    def docker(self, *words, **options):
        return _run("docker", "--config", self.folder / "client", "--host", f"unix://{self.socket}",
                    *words, **options).decode().strip()

    def containers(self):
        """`docker inspect` of every container, stopped ones included."""
        ids = self.docker("ps", "--all", "--quiet").split()
        # One may be removed between the two commands.
        return json.loads(self.docker("inspect", *ids, check=False)) if ids else []

    def start_agent(self, server, *flags, cluster="default", env=None, binary=BERTH):
        """Starts `agent`, a Process, and waits until it has joined under the host id `name`."""
        self.relay = self.relay or Relay(self.namespace, server.grpc_address)
        berth = server.cli(cluster)
        before = berth.connected_instances() if self.agent is None else 0
        self.agent = Process(
            self.inside(binary, "agent", "--server", server.grpc_address, "--cluster", cluster,
                        "--state-dir", self.state_dir, "--docker-socket", self.socket,
                        "--host-id", self.name, *flags),
            self._log_folder / f"agent-{self.name}.log", env).start()
        berth.wait_for_instances(before + 1, self.agent)
        return self.agent

    def containers_of(self, task_id):
        """`docker inspect` of a task's containers by name. The pause container's name is None."""
        return {one["Config"]["Labels"].get("berth.container"): one for one in self.containers()
                if one["Config"]["Labels"].get("berth.task") == task_id}

    def reset(self, log_folder):
        """Leaves only the engine and its images, for the next test."""
        self._stop_agent()
        self._log_folder = log_folder
        with self._removing_task_cgroups():
            shutil.rmtree(self.state_dir, ignore_errors=True)
            if ids := self.docker("ps", "--all", "--quiet").split():
                self.docker("rm", "--force", *ids)

    @contextlib.contextmanager
    def _removing_task_cgroups(self):
        """An agent that is killed leaves its tasks' cgroups, which outlast the namespace."""
        tasks = [record.name for record in self.state_dir.glob("tasks/*")]
        yield
        for task in tasks:
            for hierarchy in ("", "*/"):
                for cgroup in Path("/sys/fs/cgroup").glob(f"{hierarchy}berth_tasks/{task}"):
                    with contextlib.suppress(OSError):
                        cgroup.rmdir()

    def _stop_agent(self):
        if self.agent:
            self.agent.kill()
        if self.relay:
            self.relay.close()
        self.agent = self.relay = None

    def close(self):
        self._stop_agent()
        with self._removing_task_cgroups():
            self._engine("remove")

    def _engine(self, action, *flags):
        _run(ROOT / "scripts/lib/private-engine", action, self.folder, *flags, timeout=180)
