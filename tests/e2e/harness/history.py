"""What clients asked and were told, and when; and whether one correct server could have said it.

A history is a list of Calls. Every attempt is one, so a retry is another. These are the kinds:

    kind      key            value
    write     a register     what was written, which no other write repeats
    read      a register     what it held, or None
    define    a mark         the revision that the definition with this mark was given
    run       a token        the Tasks that it gave
    stop      a task's id    None
    need      a token        the Tasks that it gave, each of which needs a machine to itself

Each check yields its complaints.
"""

import collections
import dataclasses
import itertools
import math

NEVER = math.inf

# A call whose `end` is NEVER got no answer, or one that leaves its effect open. It may take effect
# at any time after its start, or not at all.
Call = collections.namedtuple("Call", "kind key value start end")

# `holds` is what no other task may have at the same time, and `uses` has amounts of the host's.
Task = collections.namedtuple("Task", "id host holds uses")


@dataclasses.dataclass
class Outcome:
    """How things stood once the load had ended and every fault was mended."""

    tokens: dict  # Of every task that the server knows, by its id.
    wanted: set  # The ids of the tasks that are meant to run.
    marks: dict  # In each definition, by revision.
    capacity: dict  # Each host's amounts.
    launched: set  # The machines that the driver was asked for.


def answered(history, *kinds):
    return [call for call in history if call.kind in kinds and call.end != NEVER]


def first_stops(history):
    """When a task's stop was first asked for, by its id."""
    starts = collections.defaultdict(lambda: NEVER)
    for call in history:
        if call.kind == "stop":
            starts[call.key] = min(starts[call.key], call.start)
    return starts


def lost_writes(history, outcome):
    """A register's lost write shows as a stale read, since the load ends by reading each."""
    stops = first_stops(history)
    for call in answered(history, "define"):
        if outcome.marks.get(call.value) != call.key:
            yield f"revision {call.value} was given to {call.key}, which it does not hold"
    for call in answered(history, "run", "need"):
        for task in call.value:
            if task.id not in outcome.tokens:
                yield f"task {task.id} of {call.key} is gone"
            elif task.id not in outcome.wanted and stops[task.id] == NEVER:
                yield f"task {task.id} of {call.key} stopped unasked"
    for call in answered(history, "stop"):
        if call.key in outcome.wanted:
            yield f"the stop of task {call.key} was forgotten"


def stale_reads(history, _):
    """Each register is linearizable, by the test of Gibbons and Korach for unique values.

    A value must have been there by the first end among its write and its reads, and still there at
    their last start. Two values contradict each other if each was there before the other left.
    """
    writes = {(call.key, call.value): call for call in history if call.kind == "write"}
    spans = collections.defaultdict(lambda: {None: (-NEVER, -NEVER)})
    for call in writes.values():
        spans[call.key][call.value] = (call.end, call.start)
    for read in answered(history, "read"):
        write = writes.get((read.key, read.value))
        if read.value is not None and (write is None or write.start > read.end):
            yield f"{read.key} gave {read.value}, which had not been written"
            continue
        there_by, there_until = spans[read.key][read.value]
        spans[read.key][read.value] = (min(there_by, read.end), max(there_until, read.start))
    for register, values in spans.items():
        for (one, first), (other, second) in itertools.combinations(values.items(), 2):
            if first[0] < second[1] and second[0] < first[1]:
                yield f"{register} held each of {one} and {other} after the other"


def tokens_with_two_results(history, outcome):
    """A call that made nothing leaves no receipt, so a token can give nothing and later tasks."""
    made = collections.defaultdict(set)
    for task, token in outcome.tokens.items():
        made[token].add(task)
    decided = {}
    for call in sorted(answered(history, "run", "need"), key=lambda call: call.end):
        ids = {task.id for task in call.value}
        if ids:
            decided.setdefault(call.key, call.end)
        if ids != made[call.key] and (ids or decided.get(call.key, NEVER) < call.start):
            yield f"{call.key} gave {sorted(ids)}, but has made {sorted(made[call.key])}"


def double_bookings(history, outcome):
    """A task surely has its resources from its first mention until its stop is first asked for."""
    stops, mentions = first_stops(history), {}
    for call in sorted(answered(history, "run"), key=lambda call: call.end):
        for task in call.value:
            mentions.setdefault(task.id, (call.end, task))
    changes = [change for since, task in mentions.values() if since < stops[task.id]
               for change in ((since, 1, task), (stops[task.id], -1, task))]
    booked = collections.Counter()
    for _, sign, task in sorted(changes, key=lambda change: change[:2]):
        wants = [(held, 1, 1) for held in task.holds]
        wants += [((name, task.host), amount, outcome.capacity[name])
                  for name, amount in task.uses.items()]
        for resource, amount, limit in wants:
            booked[resource] += sign * amount
            if sign > 0 and booked[resource] > limit:
                yield f"task {task.id} was given {resource}, which was taken"


def second_launches(history, outcome):
    """A launch may be repeated under the same id, which a driver takes as one."""
    needs = {call.key for call in history if call.kind == "need"}
    if len(outcome.launched) > len(needs):
        yield f"{len(outcome.launched)} machines were launched for {len(needs)} needs"


CHECKS = (lost_writes, stale_reads, tokens_with_two_results, double_bookings, second_launches)


def complaints(history, outcome):
    """By the name of each check that has any."""
    return {check.__name__: found for check in CHECKS if (found := list(check(history, outcome)))}
