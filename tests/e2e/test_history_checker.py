"""The checker behind test_ha_faults.py: each planted fault is found, by the right check alone."""

import dataclasses
import itertools
import random

import pytest

from harness.history import NEVER, Call, Outcome, Task, complaints, stale_reads


def task(name, *holds, host="h1", cpu=1):
    return Task(name, host, list(holds), {"cpu": cpu})


GOOD = [
    Call("write", "x", "1", 0, 1), Call("read", "x", "1", 2, 3), Call("write", "x", "2", 4, 5),
    Call("define", "mark", 1, 0, 1),
    Call("run", "first", [task("t1", "gpu")], 0, 1), Call("stop", "t1", None, 2, 3),
    Call("run", "second", [], 0, 1), Call("run", "second", None, 1, NEVER),
    Call("run", "second", [task("t2", "gpu", cpu=3)], 2, 4),
    Call("need", "need", None, 0, NEVER), Call("need", "need", [task("n1")], 1, 2)]
TOKENS = {"t1": "first", "t2": "second", "n1": "need"}
END = Outcome(TOKENS, wanted={"t2", "n1"}, marks={1: "mark"}, capacity={"cpu": 4}, launched={"m1"})
WITH_T3 = {"tokens": {**TOKENS, "t3": "third"}, "wanted": {"t2", "t3", "n1"}}


@pytest.mark.parametrize("check, calls, changes", [
    ("lost_writes", [], {"marks": {}}),
    ("lost_writes", [Call("define", "another", 1, 2, 3)], {}),
    ("lost_writes", [], {"wanted": {"n1"}}),
    ("lost_writes", [], {"wanted": {"t1", "t2", "n1"}}),
    ("stale_reads", [Call("read", "x", "1", 6, 7)], {}),
    ("stale_reads", [Call("read", "x", None, 2, 3)], {}),
    ("stale_reads", [Call("read", "x", "2", 2, 3)], {}),
    ("stale_reads", [Call("read", "x", "9", 6, 7)], {}),
    ("stale_reads", [Call("write", "x", "3", 6, NEVER), Call("read", "x", "3", 7, 8),
                     Call("read", "x", "2", 9, 10)], {}),
    ("tokens_with_two_results", [], {"tokens": {**TOKENS, "t3": "second"}}),
    ("tokens_with_two_results", [Call("run", "second", [], 5, 6)], {}),
    ("double_bookings", [Call("run", "third", [task("t3", "gpu")], 5, 6)], WITH_T3),
    ("double_bookings", [Call("run", "third", [task("t3", cpu=2)], 5, 6)], WITH_T3),
    ("second_launches", [], {"launched": {"m1", "m2"}}),
])
def test_a_planted_fault_is_found(check, calls, changes):
    assert list(complaints(GOOD + calls, dataclasses.replace(END, **changes))) == [check]


def test_a_task_that_is_gone_is_a_lost_write():
    found = complaints([*GOOD, Call("run", "third", [task("t3")], 5, 6)], END)
    assert found["lost_writes"] == ["task t3 of third is gone"]


@pytest.mark.parametrize("calls, changes", [
    ([], {}),
    ([Call("read", "x", "1", 4.5, 7), Call("read", "y", None, 8, 9)], {}),
    ([Call("write", "x", "late", 0, NEVER), Call("read", "x", "late", 8, 9)], {}),
    ([Call("write", "x", "never", 6, NEVER), Call("read", "x", "2", 8, 9)], {}),
    ([Call("run", "third", [task("t3", host="h2", cpu=4)], 5, 6)], WITH_T3),
    ([Call("stop", "t2", None, 5, NEVER), Call("run", "third", [task("t3", "gpu")], 5, 6)],
     WITH_T3),
])
def test_what_one_correct_server_could_do_passes(calls, changes):
    assert complaints(GOOD + calls, dataclasses.replace(END, **changes)) == {}


def has_a_serial_order(calls):
    """By the definition. A write without an answer can always come last, which is as if never."""
    def explains(order):
        held = None
        for call in order:
            if call.kind == "write":
                held = call.value
            elif call.value != held:
                return False
        return all(one.start <= later.end for one, later in itertools.combinations(order, 2))
    return any(map(explains, itertools.permutations(calls)))


def test_the_register_check_agrees_with_a_search_of_every_order():
    dice, verdicts = random.Random(1), []
    for _ in range(1000):
        calls = []
        for kind, value in [*(("write", n) for n in (1, 2, 3)),
                            *(("read", dice.choice([None, 1, 2, 3])) for _ in range(3))]:
            start = dice.uniform(0, 6) + (kind == "read")
            unanswered = kind == "write" and dice.random() < 0.25
            calls.append(Call(kind, "x", value, start,
                              NEVER if unanswered else start + dice.uniform(0, 4)))
        verdicts.append(has_a_serial_order(calls))
        assert verdicts[-1] == (not list(stale_reads(calls, None))), calls
    assert 100 < sum(verdicts) < 900
