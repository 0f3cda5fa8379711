"""Three servers and three etcd members, each in a network namespace, under load and faults.

What the clients were told is checked by harness/history.py. BERTH_FAULT_ROUNDS repeats each fault.
"""

import contextlib
import json
import signal
import statistics
import time

import pytest

from harness import require_root, wait_for
from harness.clients import Clients
from harness.history import NEVER, complaints
from harness.lan import Lan
from harness.ledger import Ledger
from harness.machine import FAULT_ROUNDS
from harness.peers import Peers
from harness.wire import call

GROUP = "whole"
UNREACHABLE = 4


class Site:
    """Clients, simulated hosts and launched machines are on the router, which is never cut off."""

    def __init__(self, lan, peers, groups):
        self.peers = peers
        self.etcd = peers.etcd
        self.groups = groups
        self.clients = Clients(peers)
        self._gate = groups.folder / "gate"
        self._needs = 0
        call(peers[0], "CreateCapacityProvider", name=GROUP, autoScalingGroupProvider={
            "autoScalingGroupArn": GROUP, "managedScaling": {"status": "ENABLED"}})
        call(peers[0], "CreateCluster", clusterName="elastic", capacityProviders=[GROUP],
             defaultCapacityProviderStrategy=[{"capacityProvider": GROUP, "weight": 1}])
        groups.before(GROUP, "launch", f"""while [[ -e {self._gate} ]]; do sleep 0.05; done
                                           exec {" ".join(lan.router.inside)} "$@" """)

    def others(self, peer):
        return [other for other in self.peers if other is not peer]

    def need(self):
        """A request for a task that needs a new machine."""
        self._needs += 1
        return self.clients.need()

    @contextlib.contextmanager
    def launch_under_way(self):
        """The driver has been asked for a machine, and answers only afterwards."""
        before = len(self.groups.calls(GROUP, "launch"))
        self._gate.touch()
        self.clients.insist(self.need())
        wait_for(lambda: len(self.groups.calls(GROUP, "launch")) > before, "a launch")
        yield
        self._gate.unlink()

    def wait_for_hosts(self, server):
        """Waits until every host is connected, and every need has its machine."""
        def counts():
            # An election within etcd can outlast the lease, and so cause a failover.
            replies = [server.cli(name)("status", "--output=json", code=None)
                       for name in ("default", "elastic")]
            if UNREACHABLE in [reply.returncode for reply in replies]:
                return [-1]
            summaries = [json.loads(reply.stdout) for reply in replies]
            return [summaries[0]["connectedInstances"], summaries[1]["connectedInstances"],
                    summaries[1]["runningTasks"]]
        wanted = [Ledger.FLEET["count"], self._needs, self._needs]
        wait_for(lambda: all(map(int.__ge__, counts(), wanted)),
                 lambda: f"hosts, machines and their tasks to be {wanted}, not {counts()}")

    def tempt(self, deposed):
        """Asks a leader that has lost its place for all that it must not do by itself.

        Its own memory has the register's old value, and not the need. Returns what waits for the
        answers.
        """
        need = self.need()
        for request in (self.clients.write("tempting"), need):
            self.clients.insist(request, self.others(deposed))
        return [self.clients.begin(request, deposed) for request in (
            self.clients.read("tempting"), self.clients.write("refused"), need)]


@pytest.fixture
def lan(cleanup):
    require_root()
    lan = cleanup.enter_context(Lan())
    lan.move_in()
    return lan


@pytest.fixture
def server(lan, tmp_path, cleanup, make_etcd, groups):
    etcd = make_etcd(hosts=[lan.plug() for _ in range(3)]).start()
    hosts = [lan.plug() for _ in range(3)]
    peers = Peers(tmp_path / "peers", etcd, {
        **Ledger.CONFIG, "instanceGroups": [groups.simulated(GROUP, max=1000)],
        "advertiseAddress": ",".join(f"{host.address}:7400" for host in hosts)})
    cleanup.callback(peers.close)
    for host in hosts:
        peers.add(host)
    return peers.wait_until_ready()


@pytest.fixture
def site(lan, server, start_fleet, groups):
    start_fleet(**Ledger.FLEET)
    return Site(lan, server, groups)


# Each fault begins, yields the servers that must serve meanwhile, and is mended.

def kill_the_leader(site, leader):
    leader.kill()
    yield site.others(leader)
    leader.start()


def pause_the_leader_past_its_lease(site, leader):
    leader.send_signal(signal.SIGSTOP)
    yield site.others(leader)
    answers = site.tempt(leader)
    leader.send_signal(signal.SIGCONT)
    for answer in answers:
        answer()
    leader.wait_for_log("no longer leading")


def cut_the_leader_off(site, leader):
    leader.host.cut()
    yield site.others(leader)
    leader.host.mend()


def leave_the_leader_only_its_clients(site, leader):
    leader.host.cut(*site.etcd.hosts, *(peer.host for peer in site.others(leader)))
    yield site.others(leader)
    assert [answer().end for answer in site.tempt(leader)] == [NEVER] * 3
    assert leader.readiness()[0] == 503
    leader.host.mend()


def cut_the_leader_from_etcd(site, leader):
    leader.host.cut(*site.etcd.hosts)
    yield site.others(leader)
    for answer in site.tempt(leader):
        answer()
    leader.host.mend()


def cut_the_leader_from_its_followers(site, leader):
    followers = site.others(leader)
    leader.host.cut(*(peer.host for peer in followers))
    yield [leader]
    wait_for(lambda: [peer.readiness()[0] for peer in followers] == [503, 503],
             "the followers to say that they cannot serve")
    leader.host.mend()


def kill_the_leader_of_etcd(site, _):
    site.etcd.leader().kill()
    yield site.peers
    site.etcd.start()


def cut_off_the_leader_of_etcd(site, _):
    host = site.etcd.hosts[site.etcd.members.index(site.etcd.leader())]
    host.cut()
    yield site.peers
    host.mend()


def kill_both_leaders(site, leader):
    site.etcd.leader().kill()
    leader.kill()
    yield site.others(leader)
    site.etcd.start()
    leader.start()


def kill_a_majority_of_etcd(site, leader):
    for member in site.etcd.members[:2]:
        member.kill()
    answers = [site.clients.begin(site.clients.write("refused"), peer) for peer in site.peers]
    assert [answer().end for answer in answers] == [NEVER] * 3
    site.etcd.members[0].start()
    yield site.peers
    site.etcd.start()


def kill_everything(site, _):
    for process in [*site.peers, *site.etcd.members]:
        process.send_signal(signal.SIGKILL)
    site.peers.close()
    site.etcd.close()
    for peer in site.peers:
        peer.start()
    site.etcd.start()
    yield site.peers


@pytest.mark.parametrize("fault", [
    kill_the_leader, pause_the_leader_past_its_lease, cut_the_leader_off,
    leave_the_leader_only_its_clients, cut_the_leader_from_etcd, cut_the_leader_from_its_followers,
    kill_the_leader_of_etcd, cut_off_the_leader_of_etcd, kill_both_leaders,
    kill_a_majority_of_etcd, kill_everything])
def test_clients_see_one_correct_server(site, fault):
    clients, peers, outages = site.clients, site.peers, []
    with clients.working():
        for _ in range(FAULT_ROUNDS):
            clients.wait_for_progress()
            with contextlib.ExitStack() as mending:
                with site.launch_under_way():
                    leader, began = peers.leader(), time.monotonic()
                    serving = mending.enter_context(contextlib.contextmanager(fault)(site, leader))
                    outages.append(clients.insist(clients.write("a"), serving).end - began)
                site.wait_for_hosts(serving[0])
            peers.wait_until_ready()
        clients.wait_for_progress()

    site.wait_for_hosts(peers.leader())
    outcome = clients.outcome(launch.id for launch in site.groups.calls(GROUP, "launch"))
    assert complaints(clients.history, outcome) == {}
    assert site.groups.calls(GROUP, "terminate") == []
    assert peers.logged("instance lost") == []
    open_calls = sum(one.end == NEVER for one in clients.history)
    print(f"\n{fault.__name__}: {FAULT_ROUNDS} rounds, {len(peers.logged('msg=leading'))} leaders, "
          f"{len(clients.history)} calls, {open_calls} unanswered, {len(outcome.launched)} "
          f"machines; writes resumed after {statistics.median(outages):.1f} s, "
          f"at worst {max(outages):.1f} s")
    peers.stop_and_compare()
