"""Webhooks, from the real server to a receiver on loopback."""

import base64
import contextlib
import json
import signal
import ssl
import uuid

import pytest

from harness import definition, rows, wait_for
from harness.groups import attach_provider
from harness.receiver import Receiver

DEPLOYMENTS = {"detail-type": ["ECS Deployment State Change"]}
A_DEPLOYMENT = ["SERVICE_DEPLOYMENT_IN_PROGRESS", "SERVICE_DEPLOYMENT_COMPLETED"]


def pager(receiver, **keys):
    return {"name": "pager", "url": receiver.url, "pattern": DEPLOYMENTS, **keys}


def deploy(berth, name):
    """A service without tasks has the two events of A_DEPLOYMENT at once."""
    berth("service", "create", name, berth.register(definition()), "--count", 0)


def told(posts):
    """The names of each service's events, in the order in which they came."""
    names = {}
    for post in posts:
        service = post.event["resources"][0].rsplit("/", 1)[1]
        names.setdefault(service, []).append(post.event["detail"]["eventName"])
    return names


def listed(berth):
    return {webhook["name"]: webhook for webhook in berth.json("webhook", "list")["webhooks"]}


def reload(server, config, outcome="config reloaded"):
    before = server.log().count(outcome)
    server.config_path.write_text(config if isinstance(config, str) else json.dumps(config))
    server.send_signal(signal.SIGHUP)
    wait_for(lambda: server.log().count(outcome) > before, outcome)


@pytest.fixture
def server_config(receiver):
    return {"webhooks": [pager(receiver)]}


def test_an_event_is_signed_and_in_eventbridges_envelope(berth, receiver):
    deploy(berth, "web")
    posts = receiver.wait_for(2)
    assert told(posts) == {"web": A_DEPLOYMENT}
    secret = berth("webhook", "secret", "pager").stdout.strip()
    assert all(post.is_signed_with(secret) for post in posts)
    event = posts[0].event
    assert posts[0].headers["Content-Type"] == "application/json"
    assert posts[0].headers["webhook-id"] == str(uuid.UUID(event["id"], version=4))
    assert set(event) == {"version", "id", "detail-type", "source", "account", "time", "region",
                          "resources", "detail"}
    assert (event["version"], event["source"]) == ("0", "aws.ecs")
    wait_for(lambda: rows(berth("webhook", "list").stdout)[0]["DELIVERED"] == "2", "the count")
    assert "no webhook" in berth("webhook", "secret", "other", code=3).stderr


def test_events_outlast_a_dead_receiver_and_a_crash_and_no_url_is_shown(start_server, receiver):
    url = receiver.url.replace("//", "//me:hush@") + "/hush?token=hush"
    server = start_server({"webhooks": [pager(receiver, url=url)]})
    berth = server.cli()
    secret = berth("webhook", "secret", "pager").stdout.strip()
    receiver.close()
    deploy(berth, "web")
    deploy(berth, "api")
    server.wait_for_metrics({'berth_webhook_failing{webhook="pager"}': 1,
                             'berth_webhook_pending_events{webhook="pager"}': 4})
    failure = server.wait_for_log('msg="a webhook is failing" webhook=pager (.*)')[1]
    assert "127.0.0.1" not in failure
    assert "hush" not in server.log() + server.get("/metrics") + json.dumps(listed(berth))

    server.kill()
    receiver.start()
    server.start()
    posts = receiver.wait_for(4)
    assert told(posts) == {"web": A_DEPLOYMENT, "api": A_DEPLOYMENT}
    assert all(post.is_signed_with(secret) for post in posts)
    assert posts[0].path == "/hook/hush?token=hush"

    server.wait_for_metrics({'berth_webhook_pending_events{webhook="pager"}': 0})
    deploy(berth, "db")
    assert told(receiver.wait_for(6)[4:]) == {"db": A_DEPLOYMENT}


def test_a_receiver_that_hangs_holds_up_neither_another_nor_a_stop(start_server, receiver, cleanup):
    hung = cleanup.enter_context(contextlib.closing(Receiver())).start()
    hung.awake.clear()
    server = start_server({"webhooks": [pager(hung, name="hung"), pager(receiver)]})
    berth = server.cli()
    for number in range(10):
        deploy(berth, f"web{number}")
    receiver.wait_for(20)
    assert listed(berth)["hung"]["pendingEvents"] == 20
    server.send_signal(signal.SIGTERM)
    assert server.wait(timeout=5) == 0


def test_a_reload_adds_a_webhook_and_refuses_a_bad_pattern(start_server, receiver):
    server = start_server({})
    berth = server.cli()
    deploy(berth, "before")
    reload(server, f"""
webhooks:
  - {{name: pager, url: "{receiver.url}", pattern: {{detail-type: [ECS Deployment State Change]}}}}
""")
    assert 'changes="webhook pager added"' in server.log()
    reload(server, {"webhooks": [pager(receiver, pattern={"source": [{"begins": "aws"}]})]},
           "cannot reload the config")
    assert "webhook pager: webhooks[0].pattern.source[0]" in server.log()
    deploy(berth, "after")
    assert told(receiver.wait_for(2)) == {"after": A_DEPLOYMENT}


def test_a_secret_file_signs_and_is_replaced_without_a_reload(start_server, receiver, tmp_path):
    first, second = ("whsec_" + base64.b64encode(letter * 32).decode() for letter in (b"a", b"b"))
    file = tmp_path / "secret"
    file.write_text(first + "\n")
    server = start_server({"webhooks": [pager(receiver, secretFile=str(file))]})
    deploy(server.cli(), "web")
    assert receiver.wait_for(2)[-1].is_signed_with(first)
    file.write_text(second)
    deploy(server.cli(), "api")
    assert receiver.wait_for(4)[-1].is_signed_with(second)
    file.write_text("short")
    reload(server, server.config, "webhook pager: secretFile: the file holds no secret")


def test_https_needs_a_certificate_that_the_server_trusts(start_server, cleanup):
    keys = start_server(secured=True).keys_dir
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keys / "server.crt", keys / "server.key")
    receiver = cleanup.enter_context(contextlib.closing(Receiver(tls))).start()
    server = start_server({"webhooks": [pager(receiver)]})
    deploy(server.cli(), "web")
    server.wait_for_log('msg="a webhook is failing".*certificate')
    assert receiver.accepted == []
    reload(server, {"webhooks": [pager(receiver, caFile=str(keys / "ca.crt"))]})
    assert told(receiver.wait_for(2)) == {"web": A_DEPLOYMENT}


def test_a_launch_is_told_to_a_chat_and_to_berth_events(start_server, receiver, groups, spawn):
    server = start_server({"instanceGroups": [groups.simulated("cpu")], "webhooks": [
        pager(receiver, format="text", pattern={"source": ["aws.autoscaling"]})]})
    berth = server.cli()
    events = spawn(server.binary, "events", "--kind", "scaling", env=berth.env)
    events.wait_for_log("Watching")
    attach_provider(server.boto3_client(), "cpu")
    berth.start(definition())
    [post] = receiver.wait_for(1)
    [machine] = groups.machines("cpu")
    assert post.event == {"text": f"Group `cpu` in cluster `default`: MACHINE_LAUNCHED `{machine}`"}
    assert wait_for(events.output, "the event").split()[-4:] == [
        "scaling", "cpu", "MACHINE_LAUNCHED", machine]


def test_a_new_leader_goes_on_with_the_same_secret(start_peers, receiver):
    peers = start_peers(config={"webhooks": [pager(receiver)]})
    berth = peers.cli()
    secret = berth("webhook", "secret", "pager").stdout.strip()
    deploy(berth, "web")
    wait_for(lambda: listed(berth)["pager"]["deliveredEvents"] == 2, "the first deliveries")
    receiver.status = 503
    deploy(berth, "api")
    wait_for(lambda: "503" in listed(berth)["pager"].get("failure", ""), "a failure")
    peers.depose()
    receiver.status = 200
    posts = receiver.wait_for(4)
    assert told(posts) == {"web": A_DEPLOYMENT, "api": A_DEPLOYMENT}
    assert all(post.is_signed_with(secret) for post in posts)
