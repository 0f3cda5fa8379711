"""Runs a task over gRPC, and exits with its code: run_task.py DEFINITION.

It needs grpcio, protobuf and the generated messages; docs/guides/grpc.md makes them. It takes its
server and its credentials from the same variables as `berth`.
"""

import configparser
import os
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import grpc
from berth.v1 import task_pb2


def connect() -> grpc.Channel:
    address = os.environ.get("BERTH_SERVER", "127.0.0.1:7400")
    if "BERTH_CREDENTIALS" not in os.environ:
        return grpc.insecure_channel(address)
    profiles = configparser.ConfigParser()
    profiles.read_string(Path(os.environ["BERTH_CREDENTIALS"]).read_text())
    key = profiles["default"]
    bearer = f"{key['aws_access_key_id']}:{key['aws_secret_access_key']}"
    return grpc.secure_channel(address, grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(Path(os.environ["BERTH_CA_FILE"]).read_bytes()),
        grpc.access_token_call_credentials(bearer)))


def call(channel: grpc.Channel, method: str, **fields: Any) -> Any:
    request = getattr(task_pb2, f"{method}Request")(**fields)
    response = getattr(task_pb2, f"{method}Response")
    return channel.unary_unary(f"/berth.v1.ControlPlane/{method}", type(request).SerializeToString,
                               response.FromString)(request, timeout=30)


def run(definition: str) -> int:
    channel = connect()
    # With a token, the call can be repeated after a timeout, and starts no second task.
    reply = call(channel, "RunTask", task_definition=definition, client_token=str(uuid.uuid4()))
    if not reply.tasks:
        sys.exit(reply.explanation.summary)
    [task] = reply.tasks
    print(f"Placed on {task.ec2_instance_id}")
    while task.last_status != "STOPPED":
        time.sleep(0.5)
        [task] = call(channel, "DescribeTasks", tasks=[task.task_arn]).tasks
    print(task.stopped_reason)
    container = task.containers[0]
    return int(container.exit_code) if container.HasField("exit_code") else 125


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        sys.exit(run(sys.argv[1]))
    except grpc.RpcError as error:
        sys.exit(error.details())
