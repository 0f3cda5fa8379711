"""Hosts and a router, which are network namespaces with no way out."""

import contextlib
import itertools
import os
import subprocess

from .docker_host import DockerHost
from .machine import require_docker, require_program, require_root
from .relay import enter

ROUTER = "192.0.2.1"
HOST_ADDRESSES = ("192.0.2.2", "192.0.2.3")


def ip(namespace, *words):
    subprocess.run(["ip", "-n", namespace, *words], check=True)


class Host:
    def __init__(self, namespace, address):
        self.namespace = namespace
        self.address = address
        self.inside = ["nsenter", f"--net=/run/netns/{namespace}"]

    def cut(self, *others):
        """Drops every packet to and from some Hosts, by default all. Neither side is told."""
        match = ", ".join(host.address for host in others) or f"{ROUTER}/24"
        self._filter(f"""table ip cut {{
            chain in {{ type filter hook input priority 0; ip saddr {{ {match} }} drop; }}
            chain out {{ type filter hook postrouting priority 0; ip daddr {{ {match} }} drop; }}
        }}""")

    def mend(self):
        self._filter("delete table ip cut")

    def _filter(self, rules):
        subprocess.run([*self.inside, require_program("nft"), "-f", "-"], input=rules, text=True,
                       check=True)


class Lan(contextlib.ExitStack):
    """A bridge in the namespace of `router`, a Host. Closing it removes all that it has made."""

    def __enter__(self):
        require_root()
        require_program("ip")
        self._numbers = itertools.count(2)
        self.router = Host(self._make_namespace("router"), ROUTER)
        ip(self.router.namespace, "link", "add", "lan", "up", "type", "bridge")
        ip(self.router.namespace, "address", "add", f"{ROUTER}/24", "dev", "lan")
        return self

    def plug(self, namespace=None):
        """A Host with the next address, in a new namespace unless one is given."""
        number = next(self._numbers)
        host = Host(namespace or self._make_namespace(f"host{number}"), f"192.0.2.{number}")
        ip(self.router.namespace, "link", "add", f"port{number}", "up", "master", "lan",
           "type", "veth", "peer", "name", "uplink", "netns", host.namespace)
        ip(host.namespace, "link", "set", "uplink", "up")
        ip(host.namespace, "address", "add", f"{host.address}/24", "dev", "uplink")
        ip(host.namespace, "route", "add", "default", "via", ROUTER)
        return host

    def move_in(self):
        """Puts the calling thread, and so all that it starts, on the router until the close."""
        home = self.enter_context(open("/proc/thread-self/ns/net"))
        self.callback(enter, f"/proc/self/fd/{home.fileno()}")
        enter(f"/run/netns/{self.router.namespace}")

    def _make_namespace(self, role):
        namespace = f"berth-{role}-{os.getpid()}"
        subprocess.run(["ip", "netns", "add", namespace], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", namespace])
        ip(namespace, "link", "set", "lo", "up")
        return namespace


@contextlib.contextmanager
def two_hosts(log_folder):
    """The router's namespace, and two DockerHosts that are plugged into its bridge."""
    require_docker()
    with Lan() as lan:
        hosts = []
        for _ in HOST_ADDRESSES:
            host = DockerHost(log_folder, ["--dns", ROUTER])
            hosts.append(lan.enter_context(contextlib.closing(host)).start())
            lan.plug(host.namespace)
        yield lan.router.namespace, hosts
