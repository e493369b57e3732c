"""Serves EC2, the Price List API and the instances' metadata from the test's own process."""

import contextlib
import json
import socket
import threading
import time
import traceback
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from tests.lab.aws.ec2 import Ec2
from tests.lab.aws.protocol import Hangup, Refusal
from tests.lab.aws.users import User, identify


class Server(ThreadingHTTPServer):
    def __init__(self, listener: socket.socket, ec2: Ec2, users: dict[str, User], errors: list[str]) -> None:
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.ec2, self.users, self.errors = listener, ec2, users, errors
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def service_actions(self) -> None:
        with self.ec2.lock:
            self.ec2.vms.tick()

    def close(self) -> None:
        self.shutdown()
        self.socket.close()


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, Hangup):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(length)) < length:
            raise Hangup
        try:
            answer = self._answer(body)
        except Refusal as refusal:
            as_json = json.dumps({"__type": refusal.code, "message": refusal.message})
            self._send(refusal.status, as_json if "X-Amz-Target" in self.headers else refusal.xml)
        except Hangup:
            raise
        except Exception:
            self.server.errors.append(traceback.format_exc())
            self._send(400, Refusal("LabBug", traceback.format_exc(-1)).xml)
        else:
            self._send(200, answer)

    def do_PUT(self) -> None:
        life = self.headers.get("X-aws-ec2-metadata-token-ttl-seconds", "")
        if self.path != "/latest/api/token" or not (life.isdigit() and 1 <= int(life) <= 21600):
            return self._send(400)
        self._caller().tokens.add(token := uuid.uuid4().hex)
        self._send(200, token)

    def do_GET(self) -> None:
        vm = self._caller()
        if self.headers.get("X-aws-ec2-metadata-token") not in vm.tokens:
            self._send(401)
        elif self.path == "/latest/meta-data/spot/instance-action" and vm.preempted_at < float("inf"):
            at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(vm.preempted_at))
            self._send(200, json.dumps({"action": "terminate", "time": at}))
        else:
            self._send(404)

    def log_message(self, *_: object) -> None:
        pass

    def _answer(self, body: bytes) -> str:
        ec2 = self.server.ec2
        user, region, service = identify(self.server.users, self.headers, body)
        if service == "pricing":
            user.authorize("pricing:GetProducts", lambda key: None)
            ec2.faults.fire("GetProducts", "before", {})
            return json.dumps(ec2.catalog.get_products(json.loads(body)))
        form = {name: values[0] for name, values in parse_qs(body.decode()).items()}
        request = ec2.moto.read(body, region)
        params = dict(request.params) | ({"UserData": form["UserData"]} if "UserData" in form else {})
        return ec2.moto.write(request, ec2.answer(user, region, form["Action"], params))

    def _caller(self):
        for vm in self.server.ec2.vms.all:
            if vm.host and vm.host.address == self.client_address[0] and not vm.host.has_ended:
                return vm
        raise Hangup

    def _send(self, status: int, text: str | bytes = "") -> None:
        body = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
