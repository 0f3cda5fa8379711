"""Fixtures. Whatever they start is stopped when the test ends, and a failure shows its logs."""

import contextlib
import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import (BERTH, ROOT, DockerHost, Groups, Process, Server,  # noqa: E402
                     aws_environment, require_program, require_tool, wait_for)
from harness.disk import FaultyDisk  # noqa: E402
from harness.etcd import Etcd  # noqa: E402
from harness.machine import require_root  # noqa: E402
from harness.peers import Peers  # noqa: E402
from harness.receiver import Receiver  # noqa: E402

SHOWN_LOG_LINES = 40
ALL_SKIPPED = 77  # CMakeLists.txt gives this to ctest.


def pytest_configure():
    # boto3 runs in this process, and must find no real account either.
    environment = aws_environment("http://127.0.0.1:1")
    os.environ.clear()
    os.environ.update(environment)
    # So that a run that is terminated still cleans up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    folder = getattr(item, "funcargs", {}).get("tmp_path")
    if report.failed and folder:
        for log in sorted(folder.rglob("*.log")):
            # RocksDB's write-ahead files have numbers for names.
            if not log.stem.isdigit():
                lines = log.read_text(errors="replace").splitlines()[-SHOWN_LOG_LINES:]
                report.sections.append((str(log), "\n".join(lines)))


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and "skipped" in outcomes and "passed" not in outcomes:
        session.exitstatus = ALL_SKIPPED


@pytest.fixture
def cleanup():
    """An ExitStack that is unwound when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def spawn(tmp_path, cleanup):
    """spawn(PROGRAM, ARGUMENT..., env={}) starts a Process."""
    numbers = itertools.count(1)

    def start(*command, name="process", env=None):
        process = Process(command, tmp_path / f"{name}-{next(numbers)}.log", env)
        cleanup.callback(process.kill)
        return process.start()
    return start


@pytest.fixture
def start_server(tmp_path, cleanup):
    """start_server(config={}, flags=[], env={}) starts a Server on a new folder."""
    numbers = itertools.count(1)

    def start(config=None, **options):
        server = Server(tmp_path / f"server-{next(numbers)}", config, **options)
        cleanup.callback(server.kill)
        return server.start()
    return start


@pytest.fixture
def make_etcd(tmp_path, cleanup):
    """make_etcd(hosts=, flags=, tls=, program=) gives an Etcd that has yet to be started."""
    numbers = itertools.count(1)
    return lambda **options: cleanup.enter_context(
        contextlib.closing(Etcd(tmp_path / f"etcd-{next(numbers)}", **options)))


@pytest.fixture
def start_peers(tmp_path, cleanup, make_etcd):
    """start_peers(count=3, etcd=None, config={}, flags=[], secured=False) gives ready Peers.

    Every other keyword is a key of the config's `etcd`. By default they get an Etcd of their own.
    """
    numbers = itertools.count(1)

    def start(count=3, etcd=None, **options):
        peers = Peers(tmp_path / f"peers-{next(numbers)}", etcd or make_etcd().start(), **options)
        cleanup.callback(peers.close)
        for _ in range(count):
            peers.add()
        return peers.wait_until_ready()
    return start


@pytest.fixture
def refused(spawn):
    """refused(FOLDER, FLAG...) starts a server that must exit with `code`, and returns its log."""
    def start(folder, *flags, grpc="127.0.0.1:0", http="127.0.0.1:0", code=1, under=()):
        process = spawn(*under, BERTH, "server", "--data-dir", folder, "--grpc-addr", grpc,
                        "--http-addr", http, *flags, name="refused")
        wait_for(lambda: not process.running or "msg=ready" in process.log(), "it to give up")
        assert "msg=ready" not in process.log()
        assert process.wait() == code, process.log()
        return process.log()
    return start


@pytest.fixture(scope="session")
def _disk_shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "disk_shim.so"
    subprocess.run([require_program("gcc"), "-shared", "-fPIC", "-o", library,
                    ROOT / "tests/e2e/disk_shim.c"], check=True)
    return library


@pytest.fixture
def disk(_disk_shim, tmp_path):
    """A FaultyDisk, for a server that is started with its `env`."""
    return FaultyDisk(_disk_shim, tmp_path / "shim")


@pytest.fixture
def small_disk(spawn, tmp_path):
    """A tmpfs that is mounted only in a namespace of its own, and reached through /proc."""
    require_root()
    (tmp_path / "disk").mkdir()
    holder = spawn(require_program("unshare"), "--mount", "sh", "-c",
                   'mount -t tmpfs -o size=16m tmpfs "$0" && echo ready >&2 && exec sleep 900',
                   tmp_path / "disk", name="disk")
    holder.wait_for_log("ready")
    return Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


@pytest.fixture
def server_config():
    """The config of `server`. Override or parametrize it to give one."""
    return None


@pytest.fixture
def secured():
    """Whether `server` has TLS and keys. Override or parametrize it to say so."""
    return False


@pytest.fixture
def server(start_server, server_config, secured):
    return start_server(server_config, secured=secured)


@pytest.fixture
def berth(server):
    return server.cli()


@pytest.fixture
def ecs(server):
    return server.boto3_client()


@pytest.fixture
def aws(server, tmp_path):
    """aws(WORD..., fails=False) gives the stock CLI's output, or its error if it is to fail."""
    program = require_tool("aws")

    def run(*words, fails=False):
        result = subprocess.run([program, *words], env=server.aws_environment(HOME=tmp_path),
                                capture_output=True, text=True, timeout=120)
        assert (result.returncode != 0) == fails, result.stdout + result.stderr
        return result.stderr if fails else result.stdout
    return run


@pytest.fixture
def start_fleet(server, spawn):
    """start_fleet(count=2, gpus=1, zone="a", attributes={}) joins simulated instances to `server`.

    Every other keyword is a flag of `berth fleet`.
    """
    def start(count=1, cpu=4096, memory=8192, cluster="default", attributes=None, **flags):
        berth = server.cli(cluster)
        before = berth.connected_instances()
        flags.update(count=count, cpu=cpu, memory=memory)
        words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
        words += [f"--attribute={name}={value}" for name, value in (attributes or {}).items()]
        fleet = spawn(BERTH, "fleet", *words, name="fleet", env=berth.env)
        berth.wait_for_instances(before + count, fleet)
        return fleet
    return start


@pytest.fixture
def receiver(cleanup):
    """A webhook's receiver on loopback."""
    return cleanup.enter_context(contextlib.closing(Receiver())).start()


@pytest.fixture
def groups(tmp_path, cleanup):
    """Groups, for a server's config."""
    return cleanup.enter_context(contextlib.closing(Groups(tmp_path / "groups")))


@pytest.fixture
def start_docker_host(tmp_path, cleanup):
    """start_docker_host(DOCKERD_FLAG...) starts a DockerHost that has no agent yet."""
    def start(*engine_flags):
        host = DockerHost(tmp_path, engine_flags)
        cleanup.callback(host.close)
        return host.start()
    return start


@pytest.fixture
def docker_host(server, start_docker_host):
    """A DockerHost whose agent has joined `server`."""
    host = start_docker_host()
    host.start_agent(server)
    return host


@pytest.fixture(scope="module")
def engine_flags():
    """The flags of the engine of `shared_docker_host`. Override it to give some."""
    return []


@pytest.fixture(scope="module")
def _module_docker_host(tmp_path_factory, engine_flags):
    with contextlib.closing(DockerHost(tmp_path_factory.mktemp("host"), engine_flags)) as host:
        yield host.start()


@pytest.fixture
def shared_docker_host(_module_docker_host, tmp_path):
    """A DockerHost with no agent and no containers, whose engine serves the whole file."""
    _module_docker_host.reset(tmp_path)
    return _module_docker_host
