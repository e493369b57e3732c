"""Users of a core that serves a team, and requests to it that no command would make."""

import http.client
import json
import ssl
from urllib.parse import urlsplit

from tests.harness import Monkey


def join(host, name, folder, *flags):
    """A user with a home and a project of their own, and a token from the core's own account."""
    issued = host._client().post("team/tokens", user=name, admin="--admin" in flags)
    user = Monkey(folder / name, host.lab)
    user.env |= {"MONKEY_CORE": issued["url"], "MONKEY_TOKEN": issued["token"]}
    return user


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
