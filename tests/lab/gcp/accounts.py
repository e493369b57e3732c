"""Who may do what: accounts, their keys, and the endpoint that gives them tokens."""

import base64
import fnmatch
import json
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl, unquote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.lab.gcp.discovery import document
from tests.lab.gcp.web import Refusal, Reply, Request

OWNER = ("*",)
COMPUTE_AND_STORAGE = ("compute.*", "storage.*")  # the roles Compute Admin and Storage Admin
_AUDIENCE = "https://oauth2.googleapis.com/token"  # what a client must claim, wherever it sends the claim
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
_ROLES = {
    "roles/storage.objectViewer": ["get", "list"],
    "roles/storage.objectCreator": ["create"],
    "roles/storage.objectUser": ["get", "list", "create", "delete"],
}


@dataclass
class Account:
    email: str
    rights: Iterable[str] = ()  # on the whole project: permissions, or patterns of them
    refresh_token: str = field(default_factory=secrets.token_hex)

    @cached_property
    def _key(self) -> rsa.RSAPrivateKey:
        return rsa.generate_private_key(65537, 2048)

    @property
    def private_key(self) -> str:
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return self._key.private_bytes(*form).decode()

    def signed(self, message: bytes, signature: bytes) -> bool:
        try:
            self._key.public_key().verify(signature, message, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        return True

    def require(self, permission: str, resource: str = "") -> None:
        if not any(fnmatch.fnmatchcase(permission, right) for right in self.rights):
            raise Refusal(403, "forbidden", f"Required '{permission}' permission for {self.email}")


@dataclass
class Narrowed:
    """The holder of a token that has an access boundary: it may do what both that and the account allow."""

    account: Account
    rules: list[dict]

    @property
    def email(self) -> str:
        return self.account.email

    def require(self, permission: str, resource: str = "") -> None:
        self.account.require(permission, resource)
        if not any(_allows(rule, permission, resource) for rule in self.rules):
            raise Refusal(403, "forbidden", f"The token's access boundary denies '{permission}' on '{resource}'")


def _allows(rule: dict, permission: str, resource: str) -> bool:
    bucket = rule["availableResource"].removeprefix("//storage.googleapis.com/")
    verbs = {verb for role in rule["availablePermissions"] for verb in _ROLES[role.removeprefix("inRole:")]}
    condition = rule.get("availabilityCondition", {"expression": 'resource.name.startsWith("")'})["expression"]
    exact, start = re.fullmatch(r'resource\.name(?: == (".*")|\.startsWith\((".*")\))', condition).groups()
    holds = resource == json.loads(exact) if exact else resource.startswith(json.loads(start))
    return holds and resource.startswith(f"{bucket}/") and permission.removeprefix("storage.objects.") in verbs


class Accounts(dict[str, Account]):
    def __init__(self) -> None:
        self._tokens: dict[str, tuple[Account | Narrowed, float]] = {}
        self.mint = lambda: f"ya29.{secrets.token_hex()}"

    def add(self, account: Account) -> Account:
        self[account.email] = account
        return account

    def token(self, holder: Account | Narrowed, expiry: float | None = None) -> dict:
        token = self.mint()
        self._tokens[token] = holder, expiry or time.time() + 3600
        return {"access_token": token, "token_type": "Bearer"} | ({} if expiry else {"expires_in": 3600})

    def expire_tokens(self) -> None:
        self._tokens.clear()

    def caller(self, request: Request) -> Account | Narrowed:
        return self._holder(request.headers.get("Authorization", "").removeprefix("Bearer "))[0]

    def exchange(self, request: Request) -> Reply:
        """The Security Token Service, for access boundaries alone."""
        form = dict(parse_qsl(request.body.decode()))
        kinds = form.get("grant_type"), form.get("subject_token_type"), form.get("requested_token_type")
        if kinds != ("urn:ietf:params:oauth:grant-type:token-exchange", _ACCESS_TOKEN, _ACCESS_TOKEN):
            return Reply.of({"error": "invalid_request"}, 400)
        account, expiry = self._holder(form["subject_token"])
        options = json.loads(unquote(form["options"]))
        document("sts.v1").check_value("GoogleIdentityStsV1Options", options)
        return Reply.of(self.token(Narrowed(account, options["accessBoundary"]["accessBoundaryRules"]), expiry))

    def answer(self, request: Request) -> Reply:
        """The token endpoint."""
        form = dict(parse_qsl(request.body.decode()))
        try:
            if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
                return Reply.of(self.token(self._asserted(form["assertion"])))
            for account in self.values():
                if (form["grant_type"], form["refresh_token"]) == ("refresh_token", account.refresh_token):
                    return Reply.of(self.token(account))
            raise ValueError("Token has been expired or revoked.")
        except (KeyError, ValueError) as error:
            return Reply.of({"error": "invalid_grant", "error_description": str(error)}, 400)

    def _holder(self, token: str) -> tuple[Account | Narrowed, float]:
        holder, expiry = self._tokens.get(token, (None, 0))
        if time.time() > expiry or holder.email not in self:
            raise Refusal(401, "authError", "Request had invalid authentication credentials.")
        return holder, expiry

    def _asserted(self, assertion: str) -> Account:
        header, claims, signature = (base64.urlsafe_b64decode(part + "==") for part in assertion.split("."))
        claimed = json.loads(claims)
        if not (account := self.get(claimed["iss"])):
            raise ValueError("Invalid grant: account not found")
        if json.loads(header)["alg"] != "RS256" or not account.signed(assertion.rpartition(".")[0].encode(), signature):
            raise ValueError("Invalid JWT Signature.")
        if not claimed["iat"] - 300 <= time.time() < claimed["exp"] <= claimed["iat"] + 3600:
            raise ValueError("Invalid JWT: Token must be a short-lived token and in a reasonable timeframe.")
        if claimed["aud"] != _AUDIENCE or _SCOPE not in claimed["scope"].split():
            raise ValueError("Invalid JWT: Failed audience or scope check.")
        return account
