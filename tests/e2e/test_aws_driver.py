"""The aws driver against moto's server. tests/drivers has its paging, throttling and retries."""

import http.server
import queue
import threading

import pytest

from harness import (BERTH, attach_provider, aws_environment, container, definition, missing,
                     require_tool, wait_for)

try:
    import boto3
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
except ImportError:
    boto3 = None

ZONE = "us-east-1a"
BIG_JOB = definition(container(cpu=2048))


@pytest.fixture(autouse=True)
def _needs_boto3():
    if boto3 is None:
        missing("needs python3-boto3; run scripts/test")


@pytest.fixture
def moto(spawn):
    """The URL of moto's server."""
    process = spawn(require_tool("moto_server"), "--host", "127.0.0.1", "--port", "0", name="moto",
                    env={**aws_environment("http://127.0.0.1:1"),
                         "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"})
    return process.wait_for_log(r"Running on (http://127\.0\.0\.1:\d+)")[1]


def group_at(endpoint, **aws):
    return {"instanceGroups": [{"name": "pool", "driver": "aws", "max": 10, "zones": [ZONE],
                                "instanceType": "m5.large", "idleSeconds": 1,
                                "aws": {"endpoint": endpoint, **aws}}]}


def test_a_group_scales_out_is_protected_and_scales_in_sparing_work(moto, start_server, spawn):
    autoscaling = boto3.client("autoscaling", endpoint_url=moto)
    autoscaling.create_launch_configuration(
        LaunchConfigurationName="berth", ImageId="ami-12345678", InstanceType="m5.large")
    for name, size in (("the pool", 0), ("another", 1)):
        autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name, LaunchConfigurationName="berth", MinSize=0, MaxSize=10,
            DesiredCapacity=size, AvailabilityZones=[ZONE])

    def describe(name="the pool"):
        return autoscaling.describe_auto_scaling_groups(
            AutoScalingGroupNames=[name])["AutoScalingGroups"][0]

    def members(name="the pool"):
        return {one["InstanceId"]: one["ProtectedFromScaleIn"]
                for one in describe(name)["Instances"]}

    def boot(instance, cpu):
        """What user data does."""
        spawn(BERTH, "fleet", "--cpu", cpu, "--memory", 7800, name="fleet",
              env={**berth.env, "BERTH_INSTANCE_ID": instance, "BERTH_ZONE": ZONE})

    server = start_server(group_at(moto, autoScalingGroup="the pool"), env=aws_environment(moto))
    berth = server.cli()
    attach_provider(server.boto3_client(), "pool", managedTerminationProtection="ENABLED")
    [outsider] = members("another")
    boot(outsider, cpu=4096)
    berth.wait_for_instances(1)

    tasks = [berth.start(BIG_JOB), berth.start(BIG_JOB)]
    wait_for(lambda: len(members()) == 2, "two instances")
    for instance in members():
        boot(instance, cpu=2048)
    arns = [berth.wait_for_task(task, "RUNNING")["containerInstanceArn"] for task in tasks]
    hosts = {one["containerInstanceArn"]: one["ec2InstanceId"] for one in berth.instances()}
    wait_for(lambda: members() == {hosts[arn]: True for arn in arns}, "both to be protected")

    berth("task", "stop", tasks[0])
    wait_for(lambda: list(members()) == [hosts[arns[1]]], "the idle instance to go")
    assert describe()["DesiredCapacity"] == 1
    assert berth.task(tasks[1])["lastStatus"] == "RUNNING"

    berth("task", "stop", tasks[1])
    wait_for(lambda: not members(), "an empty group")
    assert describe()["DesiredCapacity"] == 0
    assert members("another") == {outsider: False}


@pytest.fixture
def refuser(cleanup):
    """The URL of an endpoint that refuses everything, and a queue of what it was sent."""
    requests = queue.Queue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.put((self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(403)
            self.end_headers()
            self.wfile.write(
                b"<ErrorResponse><Error><Code>ExpiredToken</Code></Error></ErrorResponse>")

    endpoint = cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", 0), Handler))
    threading.Thread(target=endpoint.serve_forever, daemon=True).start()
    cleanup.callback(endpoint.shutdown)
    return f"http://127.0.0.1:{endpoint.server_port}", requests


def assert_signed_as_botocore_would(url, headers, body, credentials):
    """moto checks no signature."""
    fields = dict(field.strip().split("=") for field in
                  headers["Authorization"].removeprefix("AWS4-HMAC-SHA256").split(","))
    signed = fields["SignedHeaders"].split(";")
    assert {"host", "x-amz-date", "x-amz-security-token"} <= set(signed)
    assert headers["X-Amz-Security-Token"] == credentials.token
    request = AWSRequest("POST", url, {name: headers[name] for name in signed}, body)
    request.context["timestamp"] = headers["X-Amz-Date"]
    signer = SigV4Auth(credentials, "autoscaling", "eu-west-1")
    assert fields["Credential"] == signer.scope(request)
    assert fields["Signature"] == signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request)


def test_requests_are_signed_with_the_credentials_that_the_file_has_now(
        refuser, start_server, tmp_path):
    url, requests = refuser
    file = tmp_path / "credentials"

    def rotate(key, encoding):
        credentials = Credentials(key, f"secret/+{key}", key * 300 + "/+==")
        draft = tmp_path / "draft"
        draft.write_text(
            "# Renewed hourly\r\n[default]\r\naws_access_key_id = other\r\n\r\n[berth.prod]\r\n"
            f"aws_access_key_id = {key}\r\naws_secret_access_key={credentials.secret_key}\r\n"
            f"aws_session_token = {credentials.token}\r\n", encoding=encoding)
        draft.replace(file)
        return credentials

    first = rotate("FIRST", "utf-8-sig")
    server = start_server(group_at(url, region="eu-west-1", autoScalingGroup="a b&c"), env={
        "AWS_SHARED_CREDENTIALS_FILE": file, "AWS_PROFILE": "berth.prod"})
    attach_provider(server.boto3_client(), "pool")
    assert_signed_as_botocore_would(url, *requests.get(timeout=60), first)
    server.wait_for_log("driver failed.*ExpiredToken")

    second = rotate("SECOND", "utf-16")
    assert_signed_as_botocore_would(url, *requests.get(timeout=60), second)
    assert "secret/" not in server.log()


def test_a_server_without_credentials_says_so_and_sends_nothing(refuser, start_server, tmp_path):
    url, requests = refuser
    server = start_server(group_at(url), env={"HOME": tmp_path})
    attach_provider(server.boto3_client(), "pool")

    server.wait_for_log("there are no AWS credentials: .*/.aws/credentials cannot be read")
    assert requests.empty()
