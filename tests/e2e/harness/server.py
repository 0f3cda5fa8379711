"""`berth server`, and the ways to reach it."""

import base64
import configparser
import json
import shutil
import ssl
import urllib.request

from .cli import Cli
from .machine import BERTH, aws_environment, missing
from .process import Process
from .waiting import wait_for


class Key:
    """An access key, from its file."""

    def __init__(self, path):
        self.path = path
        profiles = configparser.ConfigParser()
        profiles.read_string(path.read_text())
        self.id = profiles["default"]["aws_access_key_id"]
        self.secret = profiles["default"]["aws_secret_access_key"]

    @property
    def basic(self):
        """As an Authorization header."""
        return "Basic " + base64.b64encode(f"{self.id}:{self.secret}".encode()).decode()


class Server(Process):
    """A server on free loopback ports, which it keeps, with its folder, when it is restarted.

    `config` is a dict in the config file's spelling. A change takes effect at the next start.
    With `secured`, it has been through `berth init`, and each way to reach it uses TLS and `key`.
    """

    def __init__(self, folder, config=None, flags=(), env=None, secured=False, binary=BERTH):
        folder.mkdir(exist_ok=True)
        super().__init__(None, folder / "server.log", env)
        self.data_dir = folder / "data"
        self.binary = binary
        self.config = config
        self.flags = list(flags)
        self.under = []  # A command to run it under, such as nsenter.
        self.grpc_address = self.http_address = "127.0.0.1:0"
        self.config_path = folder / "config.json"
        self.keys_dir = self.data_dir / "keys"
        self.ca_file = self.key = None
        if secured:
            Cli("", binary=binary)("init", "--data-dir", self.data_dir, "--host", "localhost")
            self.ca_file = self.keys_dir / "ca.crt"
            self.key = Key(self.keys_dir / "admin.credentials")

    def prepare(self):
        """Sets `command`, and writes the config that it names."""
        self.command = [*self.under, self.binary, "server", "--data-dir", self.data_dir,
                        *self.flags, "--grpc-addr", self.grpc_address,
                        "--http-addr", self.http_address]
        if self.config is not None:
            self.config_path.write_text(json.dumps(self.config))
            self.command += ["--config", self.config_path]

    def start(self):
        self.prepare()
        super().start()
        ready = self.wait_for_log(r"msg=ready (.*)\n")[1]
        fields = dict(field.split("=", 1) for field in ready.split() if "=" in field)
        self.grpc_address, self.http_address = fields["grpc"], fields["http"]
        return self

    def remove_store(self):
        shutil.rmtree(self.data_dir / "db")
        for name in ("FORMAT", "SEQUENCE"):
            (self.data_dir / name).unlink()

    def restore(self, backup, *flags):
        """kill -9, and a new start on a store that is restored from a file."""
        self.kill()
        self.remove_store()
        self.cli(binary=self.binary)("restore", backup, "--data-dir", self.data_dir, *flags)
        return self.start()

    @property
    def url(self):
        return f"{'https' if self.ca_file else 'http'}://{self.http_address}"

    def get(self, path):
        """The body of a page on the HTTP port, such as /metrics."""
        handlers = [urllib.request.ProxyHandler({})]
        if self.ca_file:
            handlers.append(urllib.request.HTTPSHandler(
                context=ssl.create_default_context(cafile=self.ca_file)))
        request = urllib.request.Request(
            self.url + path, headers={"Authorization": self.key.basic} if self.key else {})
        with urllib.request.build_opener(*handlers).open(request, timeout=30) as response:
            return response.read().decode()

    def metrics(self):
        """Each series' value, by its name and labels as they are written."""
        lines = self.get("/metrics").splitlines()
        pairs = [line.rsplit(" ", 1) for line in lines if line[0] != "#"]
        return {series: float(value) for series, value in pairs}

    def wait_for_metrics(self, expected):
        def current():
            values = self.metrics()
            return {series: values.get(series) for series in expected}
        wait_for(lambda: current() == expected, lambda: f"{expected}, not {current()}")

    def cli(self, cluster=None, key=None, binary=BERTH):
        key = key or self.key
        return Cli(self.grpc_address, cluster, {
            **({"BERTH_CA_FILE": self.ca_file} if self.ca_file else {}),
            **({"BERTH_CREDENTIALS": key.path} if key else {})}, binary)

    def make_key(self, name, role, *flags):
        path = self.log_path.with_name(f"{name}.credentials")
        self.cli(binary=self.binary)("key", "create", name, "--role", role, "--file", path, *flags)
        return Key(path)

    def aws_environment(self, key=None, **extra):
        """For AWS's tools, with the same files as `berth init` tells its user to give them."""
        key = key or self.key
        environment = aws_environment(self.url, **extra)
        if self.ca_file:
            environment["AWS_CA_BUNDLE"] = str(self.ca_file)
        if key:
            del environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
            environment["AWS_SHARED_CREDENTIALS_FILE"] = str(key.path)
        return environment

    def audit(self, book):
        """The entries that "changes" or "refusals" has so far."""
        text = (self.data_dir / f"audit/{book}.jsonl").read_text()
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def boto3_client(self, service="ecs", key=None, **config):
        """A client that does not retry, so that a test sees each error."""
        try:
            import boto3
            import botocore.config
        except ImportError:
            missing("needs python3-boto3; run scripts/test")
        settings = {"retries": {"total_max_attempts": 1}, "proxies": {}, **config}
        key = key or self.key
        pair = (key.id, key.secret) if key else ("test", "test")
        session = boto3.Session(*pair, region_name="us-east-1")
        return session.client(service, endpoint_url=self.url,
                              verify=self.ca_file and str(self.ca_file),
                              config=botocore.config.Config(**settings))
