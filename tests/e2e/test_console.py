"""The web console: its HTTP side, and its pages in Chromium."""

import base64
import contextlib
import json
import re
import ssl
import urllib.error
import urllib.request

import pytest

from harness import ROOT, attach_provider, container, definition, job_definition, wait_for
from harness.browser import Browser

MARKUP = '<img src=x onerror="document.title=1"></pre><script>document.title=1</script>'
GPUS = {"resourceRequirements": [{"type": "GPU", "value": "2"}]}


@pytest.fixture(scope="module")
def _browser():
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture
def browser(_browser, server):
    """Whatever a test does, the page raises no error and asks nothing of another server."""
    _browser.start({})
    yield _browser
    assert _browser.complaints() == []
    assert [url for url in _browser.requests() if not url.startswith(server.url + "/")] == []
    _browser.open("about:blank")


def fetch(server, path, body=None, **headers):
    """The status, the headers and the body. With a body it is a POST."""
    request = urllib.request.Request(server.url + path, body and body.encode(), headers)
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=server.ca_file))
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(request)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read().decode()


def call(server, method, **request):
    status, _, body = fetch(server, f"/console/api/{method}", json.dumps(request))
    return status, json.loads(body)


def prints(text):
    return {"environment": [{"name": "BERTH_SIM_OUTPUT", "value": text}]}


def make_queue(server):
    batch = server.boto3_client("batch")
    batch.create_compute_environment(computeEnvironmentName="site", type="UNMANAGED",
                                     tags={"berth:cluster": "default"})
    batch.create_job_queue(jobQueueName="main", priority=1, computeEnvironmentOrder=[
        {"order": 1, "computeEnvironment": "site"}])
    batch.register_job_definition(**job_definition())
    return lambda name, **more: batch.submit_job(
        jobName=name, jobQueue="main", jobDefinition="work", **more)["jobId"]


def protos():
    return "".join(path.read_text() for path in (ROOT / "proto/berth").rglob("*.proto")
                   if path.parent.parent.name in ("berth", "console"))


# Over HTTP

def test_the_page_forbids_other_sources_and_leaves_aws_its_path(server):
    status, headers, page = fetch(server, "/")
    assert (status, headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert page == (ROOT / "server/wires/console/web/index.html").read_text()
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy
    assert "GetCallerIdentityResponse" in server.get("/?Action=GetCallerIdentity")
    assert fetch(server, "/console/../server.cc")[0] == 404


def test_it_reaches_no_method_that_changes_anything(server):
    methods = re.findall(r"rpc (\w+)\(", protos())
    assert {"RunTask", "Exec", "CreateCluster"} < set(methods)
    reached = {name for name in methods
               if "has no method" not in call(server, name)[1].get("message", "")}
    reads = re.compile("Describe|List|Summarize|Survey|Map|Explain|Resolve")
    assert reached and [name for name in reached if not reads.match(name)] == []


def test_bad_calls_are_told_why(server):
    for method, body, status, words in [
            ("MapFleet", '{"cluster": "nowhere"}', 404, "nowhere"),
            ("ReadHistory", '{"cluster": "nowhere"}', 404, "nowhere"),
            ("MapFleet", '{"maxResults": 1001}', 400, "maxResults"),
            ("MapFleet", '{"colour": 1}', 400, "colour"),
            ("ReadLogs", '{"task": ', 400, ""),
            ("ReadLogs", '{"task": "%s"}' % ("0" * 32), 404, "task"),
            ("ListTasks", '{"family": "%s"}' % ("x" * 70_000), 400, "65,536 bytes"),
            ("ListClusters", None, 405, "POST")]:
        answer = fetch(server, f"/console/api/{method}", body)
        assert answer[0] == status and words in json.loads(answer[2])["message"], answer


def test_the_map_has_each_host_once_over_its_pages(server, berth, start_fleet):
    start_fleet(count=3, host_id="cpu", zone="a")
    start_fleet(count=2, host_id="gpu", zone="b", gpus=4)
    berth.start(definition(container(**GPUS)))
    berth("instance", "cordon", "cpu-2")
    hosts, token = [], ""
    for _ in range(3):
        page = call(server, "MapFleet", maxResults=2, nextToken=token)[1]
        hosts += [(name, kind["zone"], state, gpus) for kind in page["kinds"]
                  for name, state, gpus in zip(kind["hosts"], kind["states"], kind["usedGpus"])]
        token = page.get("nextToken")
    assert token is None
    assert sorted(hosts)[:3] == [("cpu-1", "a", "ACTIVE", 0), ("cpu-2", "a", "CORDONED", 0),
                                 ("cpu-3", "a", "ACTIVE", 0)]
    assert sorted((zone, gpus) for _, zone, _, gpus in sorted(hosts)[3:]) == [("b", 0), ("b", 2)]


def test_it_reads_the_end_of_a_real_container_s_output(server, berth, docker_host):
    task = berth.start(definition(container("seq", "100000")))
    berth.wait_for_task(task, "STOPPED")

    status, chunks = call(server, "ReadLogs", task=task, tail=500)
    assert status == 200, chunks
    lines = b"".join(base64.b64decode(chunk["data"]) for chunk in chunks).split()
    assert list(map(int, lines)) == list(range(99_501, 100_001))


def test_its_types_name_only_fields_that_the_api_has():
    messages = dict(re.findall(r"^message (\w+) \{\n(.*?)^\}", protos(), re.M | re.S))
    types = (ROOT / "server/wires/console/web/types.d.ts").read_text()
    interfaces = re.findall(r"interface (\w+) \{(.*?)\}", types, re.S)
    assert len(interfaces) > 20
    for name, body in interfaces:
        fields = {field.replace("_", "") for field in re.findall(r"(\w+) = \d", messages[name])}
        assert {field.lower() for field in re.findall(r"(\w+)\??:", body)} <= fields, name


# In a browser

def test_what_waits_is_grouped_by_cause_and_goes_when_it_is_placed(
        server, berth, start_fleet, browser):
    start_fleet(host_id="small", gpus=1)
    browser.open(server.url + "/")
    browser.shows("default", "1 host", "Nothing is stuck")
    browser.click("h2 a")
    browser.shows("Nothing waits")

    for family, needs, count in [("train", GPUS, 3), ("wide", {"cpu": 3000}, 2)]:
        name = berth.register(definition(container(**needs), family=family))
        berth("run", name, "--queue", "--count", count)
    browser.shows("full", "Task wide:1 · CPU", within=".findings li:nth-child(2)")
    browser.shows("never fits", "train:1 and 2 more tasks · GPU", "needs 2; it has only 1",
                  "Add an instance", within=".findings li:nth-child(1)")
    browser.shows("1 problem needs attention")

    start_fleet(host_id="large", gpus=8)
    browser.shows("Nothing is stuck", "6 of 9 GPUs", "5 tasks running")


def test_it_follows_a_deployment_a_drain_and_a_server_that_is_away(
        server, berth, start_fleet, browser):
    fleet = start_fleet(host_id="only")
    berth("service", "create", "web", berth.register(definition()), "--count=2", "--settle-time=1h")
    browser.open(server.url + "/#/default")
    browser.shows("web → job:1", within=".brief")
    berth("instance", "drain", "only")
    browser.shows("only · 2 tasks left", within=".brief")
    fleet.kill()
    browser.shows("away", "1 host", within=".findings li")
    browser.click("text=web → job:1")
    browser.shows("Deployments", "in progress", "has started 2 tasks")

    server.kill()
    browser.shows("No answer since", within="#pulse")
    browser.shows("Deployments", within="main.stale")
    server.start()
    browser.shows("Live", within="#pulse")


def test_users_text_stays_text(server, berth, ecs, start_fleet, browser):
    start_fleet(host_id="<b>host</b>", zone="<i>z</i>", attributes={"note": MARKUP})
    noisy = container(**prints(f"\x1b[31m{MARKUP}\x1b[0m héllo\n"))
    second = container(name="second", **prints("from the second"))
    task = berth.start(definition(noisy, second), f"--tag=<u>key</u>={MARKUP}", "--group=<s>g</s>")
    berth.wait_for_task(task, "RUNNING")
    made = "document.querySelectorAll('main :is(img, script, i, u, s, a b)').length"

    def visit(address, *texts):
        browser.open(f"{server.url}/#/default/{address}")
        browser.shows(*texts)
        assert browser.evaluate(made) == 0 and browser.evaluate("document.title").endswith("Berth")

    visit(f"task/{task}", "placed on <b>host</b>", f"<u>key</u>{MARKUP}", "<s>g</s>")
    assert browser.text(".logs") == [f"{MARKUP} héllo\n"]
    browser.click(".choices >> text=second")
    browser.shows("from the second", within=".logs")
    visit("fleet", "Zone <i>z</i>", "<b>host</b>")
    browser.click("host-map", {"position": {"x": 5, "y": 5}})
    browser.shows("Attributes", MARKUP)
    ecs.stop_task(task=task, reason=MARKUP)
    visit("tasks?tasks=stopped", "Why it stopped", MARKUP)
    visit("service/%3Ci%3Ex", "There is no service <i>x")
    visit("constructor", "no such page")


def test_it_works_from_the_keyboard_and_its_addresses_can_be_shared(
        server, berth, start_fleet, browser):
    start_fleet(count=12, host_id="host")
    task = berth.start(definition())
    browser.open(server.url + "/#/default")
    browser.shows("12 hosts")
    browser.press("2")
    browser.shows("Hosts, with")
    browser.press("Tab")
    browser.type("host-1")
    browser.shows("4 of 12 hosts")
    assert browser.evaluate("location.hash") == "#/default/fleet?find=host-1"
    browser.reload()
    browser.shows("4 of 12 hosts")

    for _ in range(30):
        if browser.evaluate("document.activeElement.localName") != "host-map":
            browser.press("Tab")
    browser.press("ArrowRight")
    browser.shows("host-10", "of 4 vCPUs", within=".tip")
    berth("instance", "cordon", "host-10")
    browser.shows("host-10", "cordoned", within=".tip")
    browser.press("Enter")
    browser.shows("host-10", within="h1")

    browser.press("/")
    browser.type(task[:8])
    browser.press("Enter")
    browser.shows(task, "accepted")


def test_the_map_fills_up_in_light_and_in_dark(server, berth, start_fleet, browser):
    start_fleet(cpu=4096)
    berth.start(definition(container(cpu=2048)))
    browser.open(server.url + "/#/default/fleet?show=cpu")
    browser.shows("2 / 4")
    # Down the middle of the host's tile, which is 40 high.
    column = """[5, 19, 21, 35].map((y) => [...document.querySelector("canvas").getContext("2d")
        .getImageData(30, y, 1, 1).data].slice(0, 3))"""
    top, above, below, bottom = browser.evaluate(column)
    assert top == above != below == bottom and min(top) > 200
    browser.emulate({"colorScheme": "dark"})
    wait_for(lambda: max(browser.evaluate(column)[0]) < 80, "a dark map")


def test_queued_jobs_are_explained(server, berth, start_fleet, browser):
    start_fleet(cpu=2048)
    submit = make_queue(server)
    submit("sweep", arrayProperties={"size": 5})
    submit("giant", containerOverrides={"vcpus": 64})
    browser.open(server.url + "/#/default")
    browser.shows("never fits", "1 job like giant · queue main", within="li:nth-child(1)")
    browser.shows("full", "3 jobs like sweep", within="li:nth-child(2)")
    browser.press("5")
    browser.shows("2running", "4waiting for room")
    browser.click("h2 a")
    browser.shows("3 runnable, 2 running")
    browser.click("text=sweep")
    browser.click("text=sweep:0")
    browser.shows("Task and logs")
    browser.click("dd a")
    browser.shows("Containers", "running")


def test_scaling_is_charted(start_server, groups, _browser):
    shape = {"cpu": 1024, "memory": 1024}
    server = start_server({"instanceGroups": [groups.simulated("pool", shape=shape, max=2)]})
    attach_provider(server.boto3_client(), "pool")
    berth = server.cli()
    berth("run", berth.register(definition(container(cpu=1024))), "--count=3", "--queue")
    _browser.start({})
    _browser.open(server.url + "/#/default/scaling")
    _browser.shows("Machines 2 peak 2", "Needed 3", "2 busy", within=".card")
    _browser.shows("Running tasks 2", "Waiting tasks and jobs 1", within=".card")
    assert _browser.complaints() == []


@pytest.mark.parametrize("secured", [True])
def test_a_key_is_asked_for_and_sees_only_its_clusters(server, berth, start_fleet, browser):
    berth("cluster", "create", "team")
    start_fleet(cluster="team")
    start_fleet(host_id="hidden")
    make_queue(server)("secret-job")
    ours = server.cli("team").start(definition(container(**prints("ours"))))
    theirs = berth.start(definition(container(**prints("theirs"))))
    key = server.make_key("team", "viewer", "--cluster", "team")

    for path, body in [("/", None), ("/console/main.js", None), ("/console/api/MapFleet", "{}")]:
        status, headers, _ = fetch(server, path, body)
        assert status == 401 and headers["WWW-Authenticate"].startswith("Basic")
    assert fetch(server, "/console/api/ListClusters", "{}", Authorization=key.basic,
                 Origin="https://elsewhere.example")[0] == 403
    for method, body in [("MapFleet", {}), ("SurveyCluster", {}), ("ReadHistory", {}),
                         ("ReadLogs", {"task": theirs})]:
        answer = fetch(server, f"/console/api/{method}", json.dumps(body), Authorization=key.basic)
        assert answer[0] == 403, answer

    browser.start({"ignoreHTTPSErrors": True,
                   "httpCredentials": {"username": key.id, "password": key.secret}})
    browser.open(server.url + "/")
    assert "default" not in browser.shows("team", "1 host")
    for address, text in [("team", "Capacity"), (f"team/task/{ours}", "ours"),
                          ("team/queues", "No queue"), ("team/scaling", "Work"),
                          ("default/fleet", "Cannot show this")]:
        browser.open(f"{server.url}/#/{address}")
        assert "hidden" not in browser.shows(text)

    browser.open(server.url + "/#/team")
    browser.shows("Capacity")
    berth("key", "revoke", key.id)
    browser.shows("Cannot show this")
