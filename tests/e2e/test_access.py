"""A server with TLS and keys, as the CLI, the AWS tools, grpcurl and a browser meet it."""

import contextlib
import datetime
import http.client
import json
import shutil
import socket
import ssl
import subprocess
import types
from unittest import mock

import pytest

from harness import (BERTH, TOOLS, Cli, Key, container, definition, job_definition,
                     require_program, require_root, require_tool, rows, wait_for)

FAILURE, BAD_INPUT, UNREACHABLE = 1, 2, 4
ECS = "AmazonEC2ContainerServiceV20141113."
ON_AN_OPEN_SERVER = pytest.mark.parametrize("secured", [False], ids=["open"])


@pytest.fixture
def secured():
    return True


def send(server, path="/", method="GET", body=None, **headers):
    """Returns the status and the body. An underscore in a header's name stands for a hyphen."""
    connection = (http.client.HTTPSConnection(
        server.http_address, context=ssl.create_default_context(cafile=server.ca_file))
        if server.ca_file else http.client.HTTPConnection(server.http_address))
    with contextlib.closing(connection):
        connection.request(method, path, body,
                           {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        return response.status, response.read().decode()


def error_of(call, **arguments):
    """The code, the HTTP status and the message, as boto3 reads them."""
    from botocore.exceptions import ClientError
    with pytest.raises(ClientError) as caught:
        call(**arguments)
    error, metadata = caught.value.response["Error"], caught.value.response["ResponseMetadata"]
    return error["Code"], metadata["HTTPStatusCode"], error["Message"]


def await_audit(server, book, **fields):
    def found():
        return [entry for entry in server.audit(book) if fields.items() <= entry.items()]
    return wait_for(found, lambda: f"{fields} in {server.audit(book)}")[0]


def presented_certificate(address, ca_file):
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["h2", "http/1.1"])
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as plain:
        with context.wrap_socket(plain, server_hostname=host) as secure:
            return secure.getpeercert()


# Setting up

def test_init_makes_private_files_says_what_is_next_and_overwrites_nothing(tmp_path):
    berth, keys = Cli(""), tmp_path / "my data/keys"
    said = berth("init", "--data-dir", keys.parent, "--host", "berth.example").stdout
    files = {path.name: path.read_bytes() for path in keys.iterdir()}
    assert sorted(files) == ["admin.credentials", "ca.crt", "ca.key", "master.key", "server.crt",
                             "server.key"]
    assert {path.stat().st_mode & 0o777 for path in keys.iterdir()} == {0o600}
    assert {path.stat().st_mode & 0o777 for path in (keys, keys.parent)} == {0o700}
    assert "BERTH_SERVER=berth.example:7400" in said and f"='{keys}/ca.crt'" in said
    assert Key(keys / "admin.credentials").secret not in said

    assert "--renew" in berth("init", "--data-dir", keys.parent, code=FAILURE).stderr
    for host in ["a:7400", "a,DNS:b", ""]:
        berth("init", "--data-dir", keys.parent, "--renew", "--host", host, code=BAD_INPUT)
    assert {path.name: path.read_bytes() for path in keys.iterdir()} == files


@pytest.mark.parametrize("secured", [True])
def test_a_key_file_works_as_windows_saves_it(server, berth, tmp_path):
    text = (server.keys_dir / "admin.credentials").read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        saved = tmp_path / f"{encoding}.credentials"
        saved.write_text(text, encoding=encoding, newline="\r\n")
        assert "admin" in berth("key", "list", env={"BERTH_CREDENTIALS": saved}).stdout


def test_beyond_loopback_it_needs_both_tls_and_a_key(spawn, tmp_path):
    require_root()
    # In an empty network namespace, so that nothing is exposed even if the check is broken.
    command = [require_program("unshare"), "--net", "sh", "-c", 'ip link set lo up && exec "$@"',
               "sh", BERTH, "server", "--data-dir", tmp_path / "data", "--grpc-addr", "0.0.0.0:0",
               "--http-addr", "0.0.0.0:0"]

    def refusal(*flags):
        process = spawn(*command, *flags)
        assert process.wait() == BAD_INPUT
        return process.log()
    keys = tmp_path / "data/keys"
    Cli("")("init", "--data-dir", keys.parent)
    assert "access.openDiscovery" in refusal("--dns-addr", "0.0.0.0:0")
    for name, words in [("admin.credentials", "has no access key"), ("server.crt", "needs TLS")]:
        (keys / name).rename(tmp_path / name)
        assert words in refusal()
        (tmp_path / name).rename(keys / name)
    spawn(*command).wait_for_log(r"msg=ready grpc=0\.0\.0\.0:\d+")


def issue_with_openssl(folder):
    """A root, an intermediate and an RSA certificate, as an operator's own CA might give."""
    folder.mkdir()

    def issue(name, issuer, *extensions):
        subprocess.run(
            [require_program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj",
             f"/CN={name}", "-days", "90", "-keyout", f"{name}.key", "-out", f"{name}.crt",
             *(["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"] if issuer else []),
             *(word for extension in extensions for word in ("-addext", extension))],
            cwd=folder, check=True, capture_output=True)
    issue("ca", None, "keyUsage=keyCertSign")
    issue("middle", "ca", "keyUsage=keyCertSign")
    issue("server", "middle", "subjectAltName=IP:127.0.0.1", "basicConstraints=CA:FALSE")
    with open(folder / "server.crt", "a") as chain:
        chain.write((folder / "middle.crt").read_text())


def test_mounted_files_serve_and_are_followed_on_both_ports(start_server, tmp_path):
    Cli("")("init", "--data-dir", tmp_path / "made")
    first, second, mount = tmp_path / "made/keys", tmp_path / "second", tmp_path / "mount"
    issue_with_openssl(second)
    for name in ("master.key", "admin.credentials"):
        shutil.copy(first / name, second)
    for path in [*first.iterdir(), *second.iterdir()]:
        path.chmod(0o400)

    def point_at(folder):
        """As Kubernetes updates a Secret."""
        (tmp_path / "next").symlink_to(folder)
        (tmp_path / "next").rename(mount)
    point_at(first)
    server = start_server({
        "tls": {"certFile": f"{mount}/server.crt", "keyFile": f"{mount}/server.key",
                "caFile": f"{mount}/ca.crt"},
        "access": {"masterKeyFile": f"{mount}/master.key",
                   "adminKeyFile": f"{mount}/admin.credentials"}})
    server.ca_file, server.key = first / "ca.crt", Key(first / "admin.credentials")
    server.make_key("ci", "viewer")
    assert not server.keys_dir.exists()

    broken = shutil.copytree(first, tmp_path / "broken")
    (broken / "server.key").unlink()
    shutil.copy(second / "server.key", broken)
    point_at(broken)
    server.wait_for_log("cannot reload the certificate.*is not the key of")
    server.cli()("status")
    assert server.get("/healthz") == "ok\n"

    point_at(second)
    server.wait_for_log("(?s)certificate loaded.*certificate loaded")
    assert "BERTH_CA_FILE" in server.cli()("status", code=UNREACHABLE).stderr
    server.ca_file = second / "ca.crt"
    assert len(rows(server.cli()("key", "list").stdout)) == 2
    assert server.boto3_client().list_clusters()["clusterArns"]


def test_renewing_keeps_the_ca_and_the_hosts(server, berth):
    def certificates():
        return [presented_certificate(address, server.ca_file)
                for address in (server.grpc_address, server.http_address)]
    before = certificates()[0]
    berth("init", "--data-dir", server.data_dir, "--renew")
    wait_for(lambda: before not in certificates(), "a new certificate on both ports")
    assert certificates()[0]["subjectAltName"] == before["subjectAltName"]


def test_an_operator_who_lost_every_key_gets_back_in(server, berth):
    ci = server.make_key("ci", "viewer")
    berth("key", "revoke", "admin")
    server.restart()
    assert "unknown or revoked" in berth("status", code=FAILURE).stderr

    berth("init", "--data-dir", server.data_dir, "--new-admin-key")
    wait_for(lambda: berth("status", code=None).returncode == 0, "the new key to be adopted")
    assert [(row["NAME"], row["STATE"]) for row in rows(berth("key", "list", "--all").stdout)] == [
        ("admin", "REVOKED"), ("ci", "ACTIVE"), ("admin", "ACTIVE")]

    server.stop()
    (server.keys_dir / "master.key").unlink()
    said = berth(*server.command[1:], code=FAILURE).stderr
    assert "master.key is missing" in said and "damaged" not in said
    server.flags = ["--discard-sealed"]
    server.start()
    berth("status")
    server.cli(key=ci)("status", code=FAILURE)


# gRPC

def test_the_cli_takes_a_key_from_a_file_or_the_environment(server, berth, start_fleet, tmp_path):
    bare = Cli(server.grpc_address, env={"BERTH_CA_FILE": server.ca_file})
    assert "BERTH_CREDENTIALS" in bare("status", code=FAILURE).stderr
    assert "BERTH_CA_FILE" in Cli(server.grpc_address)("status", code=UNREACHABLE).stderr
    pair = {"BERTH_ACCESS_KEY_ID": server.key.id, "BERTH_SECRET_ACCESS_KEY": server.key.secret}
    bare("status", env=pair)
    wrong = bare("status", env={**pair, "BERTH_SECRET_ACCESS_KEY": "x" * 40}, code=FAILURE)
    assert "secret does not match" in wrong.stderr
    bare("status", env={**pair, "BERTH_SECRET_ACCESS_KEY": "a\nb"}, code=BAD_INPUT)
    bare("status", env={"BERTH_CREDENTIALS": tmp_path / "none"}, code=BAD_INPUT)
    berth("status", env={"BERTH_TLS_SERVER_NAME": "other.example"}, code=UNREACHABLE)

    start_fleet(count=2)
    ci = server.make_key("ci", "deployer", "--cluster", "default")
    assert ci.path.stat().st_mode & 0o777 == 0o600
    berth("key", "create", "again", "--role", "viewer", "--file", ci.path, code=BAD_INPUT)
    deployer = server.cli(key=ci)
    deployer("run", deployer.register(definition(container("sleep", "0"))), "--wait")
    refused = deployer("definition", "register", "-", code=FAILURE,
                       stdin=json.dumps(definition(container(privileged=True))))
    assert "containerDefinitions[0].privileged" in refused.stderr

    run = await_audit(server, "changes", action="RunTask")
    assert (run["key"], run["keyName"], run["outcome"]) == (ci.id, "ci", "OK")
    assert run["address"].startswith("127.0.0.1:") and ":task/default/" in run["about"]["result"]
    await_audit(server, "refusals", action="RegisterTaskDefinition", outcome="PERMISSION_DENIED")
    await_audit(server, "refusals", action="SummarizeCluster", outcome="UNAUTHENTICATED")
    written = server.log() + json.dumps(server.audit("changes") + server.audit("refusals"))
    assert ci.secret not in written and server.key.secret not in written


def test_grpcurl_needs_a_key_for_all_but_health_and_reflection(server, berth, spawn):
    viewer = server.make_key("viewer", "viewer")

    def grpcurl(method, *flags):
        return spawn(require_tool("grpcurl"), "-cacert", server.ca_file, *flags,
                     server.grpc_address, method)
    assert grpcurl("list").wait() == 0
    assert grpcurl("grpc.health.v1.Health/Check").wait() == 0
    for method in ("ListClusters", "WatchEvents"):
        stranger = grpcurl(f"berth.v1.ControlPlane/{method}")
        assert stranger.wait() != 0 and "Code: Unauthenticated" in stranger.log()

    watcher = grpcurl("berth.v1.ControlPlane/WatchEvents", "-H", f"authorization: {viewer.basic}")
    wait_for(lambda: "cursor" in watcher.output(), "the watch to begin")
    berth("key", "revoke", "viewer")
    assert watcher.wait() != 0 and "unknown or revoked" in watcher.log()


@ON_AN_OPEN_SERVER
def test_the_first_key_closes_a_server_on_loopback(server, berth):
    key = server.make_key("first", "admin")
    berth("status", code=FAILURE)
    assert error_of(server.boto3_client().list_clusters)[0] == "UnrecognizedClientException"
    assert server.boto3_client(key=key).list_clusters()["clusterArns"]
    server.cli(key=key)("key", "revoke", "first")
    server.restart()
    berth("status", code=FAILURE)


# The AWS wire

def test_boto3_gets_awss_errors_from_each_protocol(server):
    from botocore import UNSIGNED
    unknown = types.SimpleNamespace(id="AKIA" + "A" * 16, secret=server.key.secret)
    wrong = types.SimpleNamespace(id=server.key.id, secret="x" * 40)
    json_codes = ["MissingAuthenticationTokenException", "UnrecognizedClientException",
                  "InvalidSignatureException"]
    for service, operation, codes in [
            ("ecs", "list_clusters", json_codes), ("batch", "describe_job_queues", json_codes),
            ("sts", "get_caller_identity",
             ["MissingAuthenticationToken", "InvalidClientTokenId", "SignatureDoesNotMatch"])]:
        getattr(server.boto3_client(service), operation)()
        for code, options in zip(codes, [{"signature_version": UNSIGNED}, {"key": unknown},
                                         {"key": wrong}]):
            call = getattr(server.boto3_client(service, **options), operation)
            assert error_of(call)[:2] == (code, 403)

    viewer = server.make_key("viewer", "viewer")
    for call, arguments in [(server.boto3_client(key=viewer).create_cluster, {}),
                            (server.boto3_client("batch", key=viewer).cancel_job,
                             {"jobId": "a", "reason": "b"})]:
        assert error_of(call, **arguments)[:2] == ("AccessDeniedException", 403)


def test_paths_queries_and_large_bodies_are_signed_as_boto3_signs_them(server, ecs):
    batch = server.boto3_client("batch")
    arn = batch.register_job_definition(**job_definition())["jobDefinitionArn"]
    batch.tag_resource(resourceArn=arn, tags={"b c/é+=": "1", "a": "2", "kept": "3"})
    batch.untag_resource(resourceArn=arn, tagKeys=["b c/é+=", "a"])
    assert batch.list_tags_for_resource(resourceArn=arn)["tags"] == {"kept": "3"}
    names = [f"cluster-{number:0200}" for number in range(1000)]
    assert len(ecs.describe_clusters(clusters=names)["failures"]) == 1000


def signed(server, minutes_ahead=0):
    """The headers of ListClusters, from botocore's own signer."""
    from botocore import auth, awsrequest, credentials
    request = awsrequest.AWSRequest("POST", server.url + "/", data="{}",
                                    headers={"X-Amz-Target": ECS + "ListClusters"})
    at = datetime.datetime.utcnow() + datetime.timedelta(minutes=minutes_ahead)
    with mock.patch.object(auth, "datetime") as clock:
        clock.datetime.utcnow.return_value = at
        auth.SigV4Auth(credentials.Credentials(server.key.id, server.key.secret), "ecs",
                       "eu-west-1").add_auth(request)
    return dict(request.headers)


def test_a_signature_holds_for_five_minutes_and_for_one_request(server):
    def answer(headers, body="{}", path="/"):
        status, text = send(server, path, "POST", body, **headers)
        return "OK" if status == 200 else "{__type}: {message}".format(**json.loads(text))
    assert answer(signed(server, -4)) == answer(signed(server, 4)) == "OK"
    assert answer(signed(server, -6)).startswith("InvalidSignatureException: Signature expired")
    assert answer(signed(server, 6)).startswith("InvalidSignatureException: Signature not yet")

    good = signed(server)
    for altered in [answer(good, body='{"maxResults":1}'), answer(good, path="/?a=b"),
                    answer({**good, "Host": "localhost"}),
                    answer({**good, "X-Amz-Target": ECS + "CreateCluster"})]:
        assert altered.startswith("InvalidSignatureException: The request signature")
    for name, value in [("Authorization", good["Authorization"].replace(";x-amz-target", "")),
                        ("Authorization", "AWS4-HMAC-SHA256"), ("X-Amz-Date", "infinite-future")]:
        assert answer({**good, name: value}).startswith("IncompleteSignatureException")


def test_the_aws_cli_takes_the_files_that_init_wrote(server, aws):
    assert json.loads(aws("sts", "get-caller-identity"))["Arn"].endswith(":user/admin")
    aws("ecs", "create-cluster", "--cluster-name", "prod")
    server.key = server.make_key("ci", "deployer", "--cluster", "prod")
    assert "(AccessDeniedException)" in aws("ecs", "list-tasks", fails=True)


TERRAFORM = """
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
resource "aws_ecs_task_definition" "web" {
  family                = "web"
  container_definitions = jsonencode([{ name = "web", image = "busybox", memory = 32 }])
}
resource "aws_batch_scheduling_policy" "fair" {
  name = "fair"
  fair_share_policy { share_decay_seconds = 600 }
  tags = var.tags
}
variable "tags" {
  type    = map(string)
  default = { "b c/d" = "1", a = "2" }
}
"""


def test_opentofu_signs_its_calls_until_its_key_is_revoked(server, berth, tmp_path):
    (tmp_path / "main.tf").write_text(TERRAFORM)
    key = server.make_key("tofu", "admin")

    def tofu(command, *words, code=0):
        result = subprocess.run(
            [require_tool("tofu"), command, "-no-color", *words], cwd=tmp_path, timeout=300,
            env=server.aws_environment(key, HOME=tmp_path, TF_INPUT=0), capture_output=True,
            text=True)
        assert result.returncode == code, result.stdout + result.stderr
        return result.stdout + result.stderr
    tofu("init", f"-plugin-dir={TOOLS / 'plugins'}")
    tofu("apply", "-auto-approve")
    tofu("apply", "-auto-approve", "-var", 'tags={kept="3"}')
    for action in ("RegisterTaskDefinition", "TagResource", "UntagResource"):
        await_audit(server, "changes", action=action, keyName="tofu", outcome="OK")
    berth("key", "revoke", "tofu")
    assert "InvalidClientTokenId" in tofu("apply", "-refresh-only", "-auto-approve", code=1)


# Pages

def test_health_is_open_and_the_other_pages_take_a_viewer(server, berth):
    berth("cluster", "create", "prod")
    viewer = server.make_key("all", "viewer")
    confined = server.make_key("prod", "viewer", "--cluster", "prod")
    assert send(server, "/healthz")[0] == send(server, "/readyz")[0] == 200
    for page, for_confined in [("/metrics", 403), ("/discovery/traefik", 403),
                               ("/discovery/traefik?cluster=prod&cluster=default", 403),
                               ("/discovery/prometheus?cluster=prod", 200)]:
        assert send(server, page)[0] == 401
        assert send(server, page, Authorization=viewer.basic)[0] == 200
        assert send(server, page, Authorization=f"Bearer {viewer.id}:{viewer.secret}")[0] == 200
        assert send(server, page, Authorization=confined.basic)[0] == for_confined
        assert send(server, page, Authorization=viewer.basic, Origin="https://a.example")[0] == 403
    await_audit(server, "refusals", action="/metrics", keyName="prod")
    assert (send(server)[0], send(server, Authorization=confined.basic)[0]) == (401, 200)

    with contextlib.closing(http.client.HTTPConnection(server.http_address)) as plain:
        plain.request("GET", "/healthz")
        assert "use https://" in plain.getresponse().read().decode()

    server.config = {"access": {"openMetrics": True}}
    server.restart()
    assert (send(server, "/metrics")[0], send(server, "/discovery/traefik")[0]) == (200, 401)


@ON_AN_OPEN_SERVER
@pytest.mark.parametrize("server_config", [{"access": {"allowedHosts": ["berth.internal"]}}])
def test_without_credentials_it_refuses_what_a_web_page_could_send(server, ecs):
    port = server.http_address.split(":")[1]
    requests = [
        {"method": "POST", "body": '{"clusterName":"made"}', "X_Amz_Target": ECS + "CreateCluster"},
        {"method": "POST", "path": "/v1/describejobqueues", "body": "{}"},
        {"path": "/?Action=GetCallerIdentity"}, {"path": "/metrics"},
        {"path": "/discovery/traefik"}]
    for headers in [{"Origin": "http://evil.example"}, {"Origin": "null"},
                    {"Origin": "http://127.0.0.1:1"}, {"Host": "127.0.0.1.evil.example"},
                    {"Host": f"evil.example:{port}", "Origin": f"http://evil.example:{port}"}]:
        assert {send(server, **request, **headers)[0] for request in requests} == {403}, headers
    assert len(ecs.list_clusters()["clusterArns"]) == 1
    for headers in [{"Origin": server.url}, {"Host": f"localhost:{port}"}, {"Host": "[::1]"},
                    {"Host": f"[::1]:{port}"}, {"Host": "Berth.Internal"}]:
        assert {send(server, **request, **headers)[0] for request in requests} == {200}, headers
