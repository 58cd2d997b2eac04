"""A model solution: held acks, by the three conditions on whole timestamps."""

import json
import sys
from collections import defaultdict
from typing import Any

Message = dict[str, Any]  # "kind", "update", "clock" and any fields that you add
Entry = tuple[int, int, str]  # clock, issuer, update


class Process:
    def __init__(self, process_id: int, processes: list[int], clock: int) -> None:
        self.id = process_id
        self.processes = processes
        self.clock = clock
        self.outbox: list[dict[str, Any]] = []  # messages since the last reply
        self.delivered: list[str] = []  # deliveries since the last reply
        self.queue: list[Entry] = []  # earliest first
        # Separate from the queue, because an ack may arrive before its update.
        self.acks: defaultdict[str, set[int]] = defaultdict(set)

    def issue(self, update: str) -> int:
        self.clock += 1
        stamp = self.clock
        self.multicast(kind="update", update=update, stamp=stamp)
        self.queue.append((stamp, self.id, update))
        self.ack_and_deliver()
        return stamp

    def receive(self, sender: int, message: Message) -> None:
        self.clock = max(self.clock, message["clock"]) + 1
        if message["kind"] == "update":
            self.queue.append((message["stamp"], sender, message["update"]))
        else:
            self.acks[message["update"]].add(sender)
        self.ack_and_deliver()

    def may_ack(self, entry: Entry) -> bool:
        # No own update pending is condition 1, and only later ones is condition 2.
        return all(entry <= own for own in self.queue if own[1] == self.id)

    def ack_and_deliver(self) -> None:
        self.queue.sort()
        while self.queue:
            for entry in self.queue:  # asking again after a delivery is condition 3
                if self.id not in self.acks[entry[2]] and self.may_ack(entry):
                    self.acks[entry[2]].add(self.id)
                    self.multicast(kind="ack", update=entry[2])
            if len(self.acks[self.queue[0][2]]) < len(self.processes):
                return
            self.delivered.append(self.queue.pop(0)[2])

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
