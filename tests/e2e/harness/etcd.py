"""Debian's etcd, and a proxy that gives it the rules of later releases."""

import base64
import json
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor

from .machine import clean_environment, missing, require_program
from .process import Process
from .shipping import free_ports, output_of, require_debian
from .waiting import wait_for

# A lone member has nobody to mistake for dead, so it need not wait a second to elect itself.
QUICK = ("--heartbeat-interval=20", "--election-timeout=200")


def make_certificate(folder, name, ca=None, addresses=()):
    """Writes NAME.crt and NAME.key. Without `ca`, another's name, it is a CA."""
    names = ",".join(f"IP:{address}" for address in ("127.0.0.1", *addresses))
    leaf = ["-CA", folder / f"{ca}.crt", "-CAkey", folder / f"{ca}.key",
            "-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={names}"]
    output_of(require_program("openssl"), "req", "-x509", "-newkey", "ec", "-nodes",
              "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", f"/CN={name}", *(leaf if ca else []),
              "-keyout", folder / f"{name}.key", "-out", folder / f"{name}.crt")


def extract_etcd_35(folder):
    """Returns Debian 13's program, which also runs on Debian 12."""
    with tarfile.open(require_debian(13)) as root:
        root.extract("./usr/bin/etcd", folder)
    program = folder / "usr/bin/etcd"
    assert "Version: 3.5." in output_of(program, "--version")
    return program


class Etcd:
    """A cluster whose `members` are Processes: one on loopback, or one on each of some lan.Hosts.

    With `tls` it wants a client certificate, and `folder` has ca.crt, client.crt and client.key.
    """

    def __init__(self, folder, hosts=None, flags=(), tls=False, program=None):
        folder.mkdir()
        self.folder = folder
        self.hosts = hosts
        self.control_flags = []
        if hosts:
            places = [(f"{one.address}:2379", f"{one.address}:2380", one.inside) for one in hosts]
        else:
            places = [(*(f"127.0.0.1:{port}" for port in free_ports(2)), ())]
            flags = [*QUICK, *flags]
        if tls:
            flags = [*flags, *self._secure()]
        self.endpoints = [f"{'https' if tls else 'http'}://{place[0]}" for place in places]
        peers = ",".join(f"etcd-{n}=http://{place[1]}" for n, place in enumerate(places))
        self.members = [Process(
            [*inside, program or require_program("etcd"), f"--name=etcd-{n}",
             f"--data-dir={folder}/{n}",
             f"--listen-client-urls={url}", f"--advertise-client-urls={url}",
             f"--listen-peer-urls=http://{peer}", f"--initial-advertise-peer-urls=http://{peer}",
             f"--initial-cluster={peers}", "--pre-vote", "--logger=zap", *flags],
            folder / f"etcd-{n}.log")
            for n, (url, (_, peer, inside)) in enumerate(zip(self.endpoints, places))]

    def start(self):
        """Starts the members that do not run, and waits until all serve."""
        for member in self.members:
            if not member.running:
                member.start()
        for member in self.members:
            member.wait_for_log("serving client traffic")
        return self

    def close(self):
        for member in self.members:
            member.kill()

    def control(self, *words, check=True):
        """What etcdctl prints, when it is given the members that run."""
        running = [url for url, one in zip(self.endpoints, self.members) if one.running]
        result = subprocess.run(
            [require_program("etcdctl"), f"--endpoints={','.join(running)}", *self.control_flags,
             *words], env=clean_environment(ETCDCTL_API=3), capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stderr
        return result.stdout

    def contents(self, prefix="/berth/"):
        """The values under a prefix, by the rest of their keys, in order."""
        found = json.loads(self.control("get", "--prefix", prefix, "-w", "json")).get("kvs", [])
        return {base64.b64decode(one["key"]).decode().removeprefix(prefix):
                base64.b64decode(one.get("value", "")) for one in found}

    def save(self):
        """Takes a snapshot, and returns its file."""
        self.control("snapshot", "save", self.folder / "snapshot")
        return self.folder / "snapshot"

    def restore(self, snapshot):
        """Of a lone member."""
        [member] = self.members
        member.kill()
        shutil.rmtree(self.folder / "0")
        self.control("snapshot", "restore", snapshot, *(
            flag for flag in member.command if flag.startswith(("--name", "--data", "--initial"))))
        self.start()

    def leader(self):
        """The member that etcd itself has elected."""
        def elected():
            return [self.members[self.endpoints.index(url)] for url, status in self._statuses()
                    if status.get("leader") == status["header"]["member_id"]]
        return wait_for(elected, "etcd to elect a leader")[0]

    def size(self):
        """In bytes, as the quota counts it. It never shrinks, so it is also the peak."""
        return max(status["dbSize"] for _, status in self._statuses())

    def revision(self):
        return max(status["header"]["revision"] for _, status in self._statuses())

    def _statuses(self):
        listing = self.control("endpoint", "status", "-w", "json", check=False)
        return [(one["Endpoint"], one["Status"]) for one in json.loads(listing or "null") or []]

    def _secure(self):
        make_certificate(self.folder, "ca")
        for name in ("member", "client"):
            make_certificate(self.folder, name, "ca", [one.address for one in self.hosts or []])
        self.control_flags = [f"--cacert={self.folder}/ca.crt", f"--cert={self.folder}/client.crt",
                              f"--key={self.folder}/client.key"]
        return ["--client-cert-auth", f"--trusted-ca-file={self.folder}/ca.crt",
                f"--cert-file={self.folder}/member.crt", f"--key-file={self.folder}/member.key"]


class RootOnlyCompaction:
    """Stands before a lone member, and refuses compaction as etcd does to any user but root from
    3.4.42, 3.5.28 and 3.6.9. Debian has none of those."""

    def __init__(self, etcd):
        try:
            import grpc
        except ImportError:
            missing("needs python3-grpcio; run scripts/test")
        self.refusals = 0
        self._grpc = grpc
        self._member = grpc.insecure_channel(etcd.endpoints[0].removeprefix("http://"),
                                             [("grpc.enable_http_proxy", 0)])
        self._server = grpc.server(ThreadPoolExecutor(16))
        self._server.add_generic_rpc_handlers([self])
        self.endpoints = [f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"]
        self._server.start()

    def service(self, call):
        def forward(request, context):
            if call.method == "/etcdserverpb.KV/Compact":
                self.refusals += 1
                context.abort(self._grpc.StatusCode.PERMISSION_DENIED,
                              "etcdserver: permission denied")
            try:
                return self._member.unary_unary(call.method)(request)
            except self._grpc.RpcError as error:
                context.abort(error.code(), error.details())
        return self._grpc.unary_unary_rpc_method_handler(forward)

    def close(self):
        self._server.stop(0).wait()
        self._member.close()
