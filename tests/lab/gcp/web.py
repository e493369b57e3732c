"""Requests, replies and refusals in the form that Google's APIs use."""

import json
import sys
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    verb: str
    target: str  # the path and query, as sent
    headers: Message
    body: bytes
    peer: str

    @property
    def path(self) -> str:
        return urlsplit(self.target).path

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, value: object, status: int = 200) -> "Reply":
        return cls(json.dumps(value).encode(), status, {"Content-Type": "application/json"})


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status, self.reason, self.message = status, reason, message

    @property
    def reply(self) -> Reply:
        errors = [{"domain": "global", "reason": self.reason, "message": self.message}]
        return Reply.of({"error": {"code": self.status, "message": self.message, "errors": errors}}, self.status)


class Hangup(Exception):
    """Close the connection without a word."""


def not_found(resource: str) -> Refusal:
    return Refusal(404, "notFound", f"The resource '{resource}' was not found")


def invalid(field: str, why: str) -> Refusal:
    return Refusal(400, "invalid", f"Invalid value for field '{field}': {why}")


def page(items: list, params: dict, size: int) -> tuple[list, dict]:
    """One page of a list, and the fields that lead to the next."""
    start = int(params.get("pageToken") or 0)
    end = start + min(size, int(params.get("maxResults") or params.get("pageSize") or size))
    return items[start:end], {"nextPageToken": str(end)} if end < len(items) else {}


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def handle_error(self, request, client_address) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # tests kill their clients
            super().handle_error(request, client_address)


def handler(answer):
    """A handler class for `http.server` that passes each request to `answer`."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def _serve(self) -> None:
            length = int(self.headers.get("Content-Length", 0))
            request = Request(self.command, self.path, self.headers, self.rfile.read(length), self.client_address[0])
            try:
                if len(request.body) < length:
                    raise Hangup
                if "Transfer-Encoding" in self.headers:
                    self.close_connection = True
                    raise Refusal(411, "lengthRequired", "The lab takes no body without a Content-Length")
                reply = answer(request)
            except Refusal as refusal:
                reply = refusal.reply
            except Hangup:
                self.close_connection = True
                return
            self.send_response(reply.status)
            for name, value in {**reply.headers, "Content-Length": len(reply.body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply.body)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

        def log_message(self, *_: object) -> None:
            pass

    return Handler
