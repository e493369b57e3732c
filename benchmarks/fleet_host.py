"""Stands in for `ssh HOST`: speaks the agent's protocol, and its launches run for ever without a process.

Each prints a line a second and has its use sampled every two, so the core has streams to bring home.
Only the standard library is imported, as there are hundreds of these.
"""

import json
import struct
import sys
import time

host, source, sink = sys.argv[-2], sys.stdin.buffer, sys.stdout.buffer
started: dict[str, float] = {}
LINE = b'{"v": 1}'.ljust(79) + b"\n"
FACTS = {"host": host, "site": "/site", "python": "3.11.0", "has_pip": True, "has_gpus": False, "system": "Linux"}


def send(**message: object) -> None:
    data = json.dumps(message).encode()
    sink.write(struct.pack("!I", len(data)) + data)
    sink.flush()


def report(name: str) -> dict[str, object]:
    at = started.get(name)
    age = int(time.time() - (at or 0))
    sizes = {"log": len(LINE) * age, "usage": len(LINE) * (age // 2), "runtime": len(LINE)}
    member = {"attempt": 1, "rank": 0, "host": host, "began_at": at, "started_at": at, "sizes": sizes}
    return {"stopped": False, "members": [member] if at else [], "checkpoint": None, "now": time.time()}


def start(order: dict[str, str], private: object) -> dict[str, object]:
    started.setdefault(order["launch"], time.time())
    return {"report": report(order["launch"])}


ANSWERS = {
    "describe": lambda: {**FACTS, "cpus": 10, "memory": 1 << 36, "load": time.time() % 10, "disk_free": 1 << 40},
    "start": start,
    "observe": lambda names: {name: report(name) for name in names},
}

if __name__ == "__main__" and "-G" not in sys.argv:
    while (line := source.readline()) and b" -I -S -c " not in line:  # the end of the script that starts an agent
        pass
    sink.write(b"monkey-agent ready\n")
    send(protocol=1)
    while header := source.read(4):
        request = json.loads(source.read(*struct.unpack("!I", header)))
        if request["op"] == "read":
            send(size=(size := request["end"] - request["start"]))
            sink.write(LINE * (size // len(LINE)))
            sink.flush()
        else:
            send(id=request["id"], result=ANSWERS[request["op"]](**request["arguments"]))
