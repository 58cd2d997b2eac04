"""One process of a totally ordered multicast group.

Grade it with:  tomcast lab grade -- python3 process.py

As it stands it delivers each update on arrival, so the processes disagree.
Work through the TODOs. Standard output belongs to the grader: to debug, use
print(..., file=sys.stderr), which the grader shows for the run that fails.
"""

import json
import sys
from typing import Any

Message = dict[str, Any]  # "kind", "update", "clock" and any fields that you add


class Process:
    def __init__(self, process_id: int, processes: list[int], clock: int) -> None:
        """Each run starts with a new Process, so keep all state in it."""
        self.id = process_id
        self.processes = processes
        self.clock = clock
        self.outbox: list[dict[str, Any]] = []  # messages since the last reply
        self.delivered: list[str] = []  # deliveries since the last reply
        # TODO: a hold-back queue, and who has acknowledged each update.

    def issue(self, update: str) -> int:
        """Issue an update of our own, and return its timestamp's clock value."""
        self.clock += 1
        stamp = self.clock
        self.multicast(kind="update", update=update, stamp=stamp)
        # TODO: queue it, with the timestamp (stamp, self.id), instead.
        self.delivered.append(update)
        self.ack_and_deliver()
        return stamp

    def receive(self, sender: int, message: Message) -> None:
        # TODO: move the clock past message["clock"].
        if message["kind"] == "update":
            # TODO: queue it, with the timestamp (message["stamp"], sender), instead.
            self.delivered.append(message["update"])
        # TODO: record an ack.
        self.ack_and_deliver()

    def ack_and_deliver(self) -> None:
        """Send the acks and make the deliveries that are now possible. One delivery can enable more."""
        # TODO: for each queued update, our own too, that the three conditions newly
        # allow: self.multicast(kind="ack", update=...), and count our ack.
        # TODO: deliver the head once every process has acknowledged it.

    def multicast(self, **message: Any) -> None:
        """Send a message to every other process, as one event."""
        self.clock += 1
        message["clock"] = self.clock
        self.outbox += [{"to": p, "message": message} for p in self.processes if p != self.id]


def main() -> None:
    process = Process(0, [], 0)  # replaced by the first request, which is "init"
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, Any] = {"seq": request["seq"]}
        if request["type"] == "init":
            process = Process(request["id"], request["processes"], request["clock"])
        elif request["type"] == "issue":
            reply["stamp"] = process.issue(request["update"])
        else:
            process.receive(request["from"], request["message"])
        reply.update(clock=process.clock, send=process.outbox, deliver=process.delivered)
        print(json.dumps(reply), flush=True)
        process.outbox = []
        process.delivered = []


if __name__ == "__main__":
    main()
