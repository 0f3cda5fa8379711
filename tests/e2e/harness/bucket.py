"""An S3 store: SeaweedFS on loopback, which checks signatures."""

import json

import boto3
import botocore.config
import botocore.exceptions

from .machine import require_tool
from .process import Process
from .shipping import free_ports
from .waiting import wait_for

KEY_ID, SECRET = "berth", "not-a-real-secret"


class Bucket(Process):
    """`config` is the `logs.bucket` of a server that is started with `environment`."""

    environment = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}

    def __init__(self, folder):
        (folder / "data").mkdir(parents=True)
        (folder / "s3.json").write_text(json.dumps({"identities": [{
            "name": "berth", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}]}]}))
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer")
                 for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names))))
        super().__init__(
            [require_tool("weed"), f"-logdir={folder}", "server", f"-dir={folder / 'data'}",
             "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", f"-s3.config={folder / 's3.json'}",
             "-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64",
             "-volume.max=32", f"-filer.localSocket={folder / 'f'}",
             f"-s3.localSocket={folder / 's'}",
             *(f"-{name}={port}" for name, port in ports.items())], folder / "weed.log")
        self.config = {"endpoint": f"http://127.0.0.1:{ports['s3.port']}", "name": "logs"}
        self.client = boto3.Session(KEY_ID, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=self.config["endpoint"],
            config=botocore.config.Config(proxies={}, retries={"total_max_attempts": 1}))

    def create(self):
        def takes_objects():
            try:
                if not self.client.list_buckets().get("Buckets"):
                    self.client.create_bucket(Bucket="logs")
                return self.client.put_object(Bucket="logs", Key="other", Body=b"x")
            except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                return False
        wait_for(takes_objects, self.log)
        return self

    def sizes(self, prefix):
        """Of each object, by its key."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="logs", Prefix=prefix)
        return {one["Key"]: one["Size"] for page in pages for one in page.get("Contents", [])}
