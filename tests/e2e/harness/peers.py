"""Servers that share their state through etcd."""

import itertools
import shutil
import signal
import urllib.error

from .cli import Cli
from .machine import BERTH, require_program
from .process import Process
from .server import Key, Server
from .shipping import output_of
from .waiting import wait_for

COLUMN_FAMILIES = ("default", "history", "events", "names")


class Peer(Server):
    host = None  # Its lan.Host, unless it is on loopback.

    def page(self, path):
        """The status and the body."""
        try:
            return 200, self.get(path)
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def readiness(self):
        return self.page("/readyz")

    def wait_until_ready(self):
        def ready():
            assert self.running, f"it exited:\n{self.log()}"
            return self.readiness()[0] == 200
        wait_for(ready, lambda: f"{self.grpc_address} to be ready, not {self.readiness()}")
        return self

    def metric(self, name):
        return self.metrics()[f"berth_ha_{name}"]

    def refusal(self):
        """Starts it, requires that it gives up, and returns its log."""
        self.prepare()
        Process.start(self)
        assert self.wait() == 1, self.log()
        return self.log()

    def rows(self):
        """A stopped server's store, read by RocksDB's own tool, without its note of whose it is."""
        found = {}
        for family in COLUMN_FAMILIES:
            scan = output_of(require_program("ldb"), f"--db={self.data_dir}/db", "scan", "--hex",
                             f"--column_family={family}")
            for key, _, value in map(str.split, scan.splitlines()):
                found[bytes.fromhex(key[2:])] = bytes.fromhex(value[2:])
        del found[b"#replica"]
        return found


class Peers(list):
    """The servers of one cluster, in the order in which they were added.

    Each gets `config` with `etcd` in it, and keeps its own copy to change. With `secured`, each has
    the keys that `berth init` made for the first.
    """

    def __init__(self, folder, etcd, config=None, flags=(), secured=False, binary=BERTH,
                 env=None, **etcd_config):
        folder.mkdir()
        self.etcd = etcd
        self.config = {**(config or {}), "etcd": {"endpoints": etcd.endpoints, **etcd_config}}
        self._folders = (folder / f"server-{number}" for number in itertools.count(1))
        self._flags = list(flags)
        self._secured = secured
        self._binary = binary
        self._env = env
        self._all = []

    def make(self, host=None):
        """A server with an empty store, on loopback or a lan.Host, that is not yet in the list."""
        peer = Peer(next(self._folders), {**self.config, "etcd": dict(self.config["etcd"])},
                    self._flags, self._env, secured=self._secured and not self._all,
                    binary=self._binary)
        if self._secured and self._all:
            peer.data_dir.mkdir(mode=0o700)
            shutil.copytree(self._all[0].keys_dir, peer.keys_dir)
            peer.ca_file = peer.keys_dir / "ca.crt"
            peer.key = Key(peer.keys_dir / "admin.credentials")
        if host:
            peer.host, peer.under = host, host.inside
            peer.grpc_address, peer.http_address = f"{host.address}:7400", f"{host.address}:7401"
            peer.flags.append("--insecure")
        self._all.append(peer)
        return peer

    def add(self, host=None):
        self.append(self.make(host))
        return self[-1].start()

    def close(self):
        for peer in self._all:
            peer.kill()

    @property
    def running(self):
        return [peer for peer in self if peer.running]

    @property
    def grpc_address(self):
        """All of them, as --server takes them."""
        return ",".join(peer.grpc_address for peer in self)

    def cli(self, cluster=None):
        """A client that is given every server."""
        return Cli("", cluster, {**self[0].cli().env, "BERTH_SERVER": self.grpc_address})

    def wait_until_ready(self):
        for peer in self.running:
            peer.wait_until_ready()
        return self

    def leader(self, besides=None):
        """Waits until just one running server says that it leads. `besides` is not asked."""
        def claimants():
            return [peer for peer in self.running if peer is not besides and peer.metric("leader")]
        return wait_for(lambda: len(found := claimants()) == 1 and found[0], "one leader")

    def followers(self):
        leader = self.leader()
        return [peer for peer in self.running if peer is not leader]

    def depose(self, number=signal.SIGKILL):
        """Ends the leader with a signal, and returns it once the others have a new one."""
        leader = self.leader()
        leader.stop(number)
        self.leader()
        self.wait_until_ready()
        return leader

    def logged(self, text):
        """The lines with `text` that any server has written in any of its runs."""
        return [line for peer in self for line in peer.log_path.read_text().splitlines()
                if text in line]

    def wait_until_level(self):
        """Waits until every running server has the same commit."""
        def commits():
            return [peer.metric("commit") for peer in self.running]
        wait_for(lambda: len(set(commits())) == 1, lambda: f"one commit, not {commits()}")

    def stop_and_compare(self):
        """Kills the servers at one commit, and requires that their stores are sound and equal."""
        def stopped_level():
            for peer in self:
                if not peer.running:
                    peer.start()
            self.wait_until_ready().wait_until_level()
            for peer in self:
                peer.send_signal(signal.SIGKILL)
            self.close()
            stores = [peer.rows() for peer in self]
            # The leader may have committed once more before the signal came.
            return len({store[b"#sequence"] for store in stores}) == 1 and stores
        first, *others = wait_for(stopped_level, "the servers to stop at one commit")
        assert len(first) > 1
        for other in others:
            assert [key for key in first | other if first.get(key) != other.get(key)] == []
        self.cli()("store", "verify", "--data-dir", self[0].data_dir)
