"""The tags that say which core and provider made a thing."""

from monkey.providers.cloud.aws.api import Json
from monkey.providers.cloud.backend import Account


class Marks:
    def __init__(self, account: Account) -> None:
        self.tags = {"monkey:core": account.core_id, "monkey:provider": account.provider}
        self.filters = filters({f"tag:{key}": value for key, value in self.tags.items()})
        self.repair = f"repair it with `monkey provider add aws --name {account.provider}`"
        self.suffix = account.digest

    def listed(self, more: dict[str, str] | None = None) -> list[Json]:
        tags = {"Name": f"monkey-{self.suffix}", **self.tags, **(more or {})}
        return [{"Key": key, "Value": value} for key, value in tags.items()]

    def at_creation(self, *kinds: str, more: dict[str, str] | None = None) -> list[Json]:
        """Made and marked in one call, nothing can be left unmarked by a crash."""
        return [{"ResourceType": kind, "Tags": self.listed(more)} for kind in kinds]

    def are_on(self, thing: Json) -> bool:
        return self.tags.items() <= tags_of(thing).items()


def tags_of(thing: Json) -> dict[str, str]:
    return {tag["Key"]: tag["Value"] for tag in thing.get("Tags") or thing.get("TagSet") or ()}


def filters(wanted: dict[str, str]) -> list[Json]:
    return [{"Name": name, "Values": [value]} for name, value in wanted.items()]
