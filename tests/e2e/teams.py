"""Users of a core that serves a team, and requests to it that no command would make."""

import http.client
import json
import ssl
import sys
import sysconfig
from pathlib import Path
from urllib.parse import urlsplit

import sqlalchemy

import monkey as package
from tests.harness import Monkey


def join(host, name, folder, *flags):
    """A user with a home and a project of their own, and a token from the core's own account."""
    issued = host._client().post("team/tokens", user=name, admin="--admin" in flags)
    user = Monkey(folder / name, host.lab)
    user.env |= {"MONKEY_CORE": issued["url"], "MONKEY_TOKEN": issued["token"]}
    return user


def use_a_core_over_ssh(laptop):
    """On the lab's host `jumped`, which has no `monkey` command until `install_monkey`."""
    lab = laptop.lab
    lab.box.write("/etc/ssh/ssh_config", f"Include {lab.ssh_config}\n")
    folders = {
        "python": sys.base_prefix,
        "packages": Path(sqlalchemy.__file__).resolve().parents[1],
        "src": Path(package.__file__).parents[1],
    }
    for name, folder in folders.items():
        lab.jumped.mount(Path(folder), f"/opt/{name}", readonly=True)
    lab.jumped.boot()
    laptop.env["MONKEY_CORE"] = "ssh://jumped"


def install_monkey(server):
    python = f"/opt/python/bin/python{sysconfig.get_python_version()}"
    paths = "LD_LIBRARY_PATH=/opt/python/lib PYTHONPATH=/opt/src:/opt/packages"
    launcher = f'#!/bin/sh\n{paths} exec {python} -m monkey "$@"'
    server.run("mkdir bin; cat > bin/monkey; chmod +x bin/monkey; echo 'PATH=~/bin:$PATH' >> .profile", input=launcher)


def ask(user, method, path, body=None, *, token=None):
    """The status and the answer. `token=""` sends none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    token = user.env["MONKEY_TOKEN"] if token is None else token
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {token}"} if token else {})}
    connection = http.client.HTTPSConnection(urlsplit(user.env["MONKEY_CORE"]).netloc, context=context)
    try:
        connection.request(method, path, json.dumps(body), headers)
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")
    finally:
        connection.close()
