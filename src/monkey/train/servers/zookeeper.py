"""A ZooKeeper of the run's own, with a tick short enough to notice a silent member in under two seconds."""

import contextlib
import glob
import os
import shutil
import socket
import time
from collections.abc import Iterator

from monkey import MonkeyError
from monkey.train.driver.scratch import scratch

_DEBIAN = ["/usr/share/java/zookeeper.jar", "/usr/share/java/slf4j-simple.jar"]
_TIMEOUT = 120
_CONFIG = """\
tickTime=100
maxSessionTimeout=10000
dataDir=data
clientPortAddress={host}
clientPort={port}
maxClientCnxns=0
forceSync=no
preAllocSize=1024
admin.enableServer=false
"""
# Java 17 crashes on some cgroup layouts unless it is told not to look.
_JAVA = "-XX:+IgnoreUnrecognizedVMOptions -XX:-UseContainerSupport -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Xmx64m"


def find_zookeeper() -> list[str]:
    """The command that runs it, less its configuration."""
    home = os.environ.get("ZOOKEEPER_HOME")
    jars = glob.glob(f"{glob.escape(home)}/lib/*.jar") if home else _DEBIAN
    java = shutil.which("java")
    if not (java and jars and os.path.exists(jars[0])):
        raise MonkeyError(
            "Chain replication needs ZooKeeper. Install it (`sudo apt install zookeeper`, or unpack Apache's and set "
            "ZOOKEEPER_HOME, with `java` on the PATH), or give the address of one (--zookeeper HOST:PORT)."
        )
    options = [*_JAVA.split(), "-XX:-UsePerfData", "-Dzookeeper.jmx.log4j.disable=true"]
    return [java, *options, "-cp", ":".join(jars), "org.apache.zookeeper.server.ZooKeeperServerMain"]


@contextlib.contextmanager
def private_zookeeper(host: str) -> Iterator[str]:
    """Yields its address."""
    with socket.create_server((host, 0)) as probe:
        port = probe.getsockname()[1]
    with scratch([*find_zookeeper(), "zoo.cfg"], {"zoo.cfg": _CONFIG.format(host=host, port=port)}) as run:
        deadline = time.monotonic() + _TIMEOUT
        while not _is_serving(host, port):
            if run.has_ended or time.monotonic() > deadline:
                raise MonkeyError(f"ZooKeeper did not start. It said:\n{run.said}")
            time.sleep(0.05)
        yield f"{host}:{port}"


def _is_serving(host: str, port: int) -> bool:
    """Its port opens well before it serves."""
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout=1) as connection:
        connection.sendall(b"srvr")
        return b"Mode:" in connection.makefile("rb").read()
    return False
