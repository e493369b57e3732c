"""Who is calling, by their signature, and whether their policy allows it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.lab.aws.protocol import Refusal

EVERYTHING = {"Statement": [{"Effect": "Allow", "Action": "*"}]}
# All that Monkey could use of AmazonEC2FullAccess, AmazonS3FullAccess and AmazonVPCFullAccess.
FULL_ACCESS = {"Statement": [{"Effect": "Allow", "Action": ["ec2:*", "s3:*"]}]}

_AUTHORIZATION = re.compile(
    r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request, SignedHeaders=(\S+), Signature=(\w+)"
)


@dataclass
class User:
    id: str
    secret: str
    policy: dict
    token: str | None = None

    @property
    def environ(self) -> dict[str, str]:
        token = {"AWS_SESSION_TOKEN": self.token} if self.token else {}
        return {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret, **token}

    def authorize(self, action: str, context: Callable[[str], str | None]) -> None:
        """`context` gives the value of a condition's key. Resources are not looked at."""
        for statement in self.policy["Statement"]:
            patterns = [statement["Action"]] if isinstance(statement["Action"], str) else statement["Action"]
            if any(fnmatchcase(action, each) for each in patterns) and _holds(statement.get("Condition", {}), context):
                return
        why = f"You are not authorized to perform: {action}. Encoded authorization failure message: {'x' * 600}"
        raise Refusal("UnauthorizedOperation" if action.startswith("ec2:") else "AccessDeniedException", why, 403)


def identify(users: dict[str, User], headers, body: bytes) -> tuple[User, str, str]:
    """The caller, and the region and the service that they signed for."""
    if (signed := _AUTHORIZATION.search(headers.get("Authorization", ""))) and (user := users.get(signed[1])):
        _, region, service, names, signature = signed.groups()
        request = AWSRequest(
            "POST", f"http://{headers['Host']}/", {name: headers[name] for name in names.split(";")}, body
        )
        request.context["timestamp"] = headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials(user.id, user.secret), service, region)
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        if (signature, headers.get("X-Amz-Security-Token")) == (expected, user.token):
            return user, region, service
    raise Refusal("AuthFailure", "AWS was not able to validate the provided access credentials", 401)


def _holds(condition: dict, context: Callable[[str], str | None]) -> bool:
    tests = {
        "Null": lambda found, wanted: (found is None) == (wanted == "true"),
        "StringEquals": lambda found, wanted: found in ([wanted] if isinstance(wanted, str) else wanted),
    }
    return all(tests[test](context(key), wanted) for test, keys in condition.items() for key, wanted in keys.items())
