"""The EC2 key pair that machines are launched with."""

from collections.abc import Callable

from monkey.providers.cloud.aws.api import Api, Json
from monkey.providers.cloud.aws.errors import code_of, retry_while
from monkey.providers.cloud.aws.marks import Marks, filters
from monkey.providers.cloud.backend import Denied


class KeyPair:
    """It opens the image's own account. Monkey's login is made by the boot script, so a user's own pair will do."""

    def __init__(self, api: Api, marks: Marks, name: str) -> None:
        self._api, self._marks, self.name = api, marks, name

    def check(self) -> None:
        if not self._find():
            raise Denied(f"its key pair {self.name} is missing; {self._marks.repair}")

    def set_up(self, public_key: str, say: Callable[[str], None]) -> None:
        if found := self._find():
            if not self._marks.are_on(found) or found["PublicKey"].split()[:2] == public_key.split()[:2]:
                say(f"found the key pair {self.name}")
                return
            self._api.call("ec2", "delete_key_pair", KeyName=self.name)
        tags = self._marks.at_creation("key-pair")
        self._api.call(
            "ec2", "import_key_pair", once=True, KeyName=self.name, PublicKeyMaterial=public_key, TagSpecifications=tags
        )
        retry_while(self.check, lambda error: not code_of(error))
        say(f"{'mended' if found else 'made'} the key pair {self.name}")

    def take_down(self, say: Callable[[str], None]) -> None:
        for pair in self._api.call("ec2", "describe_key_pairs", Filters=self._marks.filters)["KeyPairs"]:
            self._api.call("ec2", "delete_key_pair", KeyName=pair["KeyName"])
            say(f"removed the key pair {pair['KeyName']}")

    def _find(self) -> Json | None:
        wanted = filters({"key-name": self.name})
        found = self._api.call("ec2", "describe_key_pairs", Filters=wanted, IncludePublicKey=True)["KeyPairs"]
        return next((pair for pair in found if pair["KeyName"] == self.name), None)
