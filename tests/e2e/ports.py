"""A server for jobs to run, and ways to visit it from the machine where Monkey's commands run."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.harness import read_until, until

# It greets with its host and attempt, echoes what it is sent, and has a last word once the visitor has had theirs.
SERVER = """
import contextlib, os, socket, sys, threading
def serve(visitor):
    with visitor, contextlib.suppress(OSError):
        visitor.sendall(f"{socket.gethostname()} {os.environ.get('MONKEY_ATTEMPT')}\\n".encode())
        while data := visitor.recv(1 << 18):
            visitor.sendall(data)
        visitor.sendall(b"bye")
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("port", listener.getsockname()[1], "is open", flush=True)
while True:
    threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
"""


def start_server(monkey, *options, port=0, watcher=None):
    """The job and its port."""
    monkey.write("server.py", SERVER)
    job = monkey.submit(*options, "python3", "server.py", port)
    (watcher := watcher or monkey).until_logged(job, "is open")
    watcher.until_state(job, "running")
    return job, int(watcher.log(job).partition("port ")[2].split()[0])


def forward(monkey, job, *words):
    """The running command, and its first port here."""
    process = monkey.start("forward", job, *words, "--json")
    return process, json.loads(read_until(process.stdout, b"]\n"))[0]["local"]


def new_socket(monkey, family=socket.AF_INET):
    return monkey.lab.box.call(socket.socket, family) if monkey.lab else socket.socket(family)


@contextlib.contextmanager
def visit(monkey, port):
    with new_socket(monkey) as connection:
        connection.settimeout(90)
        connection.connect(("127.0.0.1", port))
        yield connection


def exchange(monkey, port, data=b""):
    """All that comes back for it. None if nobody listens."""

    def send():
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)

    with contextlib.suppress(ConnectionError), visit(monkey, port) as connection, ThreadPoolExecutor(1) as sender:
        sender.submit(send)
        with connection.makefile("rb") as answer:
            return answer.read()
    return None


def until_served(monkey, port):
    """The server's greeting."""
    return until(lambda: exchange(monkey, port), f"port {port} to answer", explain=monkey.story).decode().split("\n")[0]
