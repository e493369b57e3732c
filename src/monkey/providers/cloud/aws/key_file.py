"""The file that the IAM console gives for a new access key."""

import csv
from dataclasses import dataclass, field

from monkey.common.errors import UsageError

_LARGEST = 64 << 10
_ID, _SECRET = "accesskeyid", "secretaccesskey"
_ROOT_NAMES = {"awsaccesskeyid": _ID, "awssecretkey": _SECRET}
_NEXT = "In the IAM console, create an access key for the user and choose 'Download .csv file'."


@dataclass(frozen=True)
class Key:
    id: str
    secret: str = field(repr=False)


def read(path: str) -> Key:
    """No message quotes the file, since any part of it may be the secret."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LARGEST + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the AWS key file {path}: {error.strerror}. Check `credentials`.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8', or download it again.") from None
    if len(text) > _LARGEST:
        raise UsageError(f"{path} is too large to be an AWS key file. {_NEXT}")
    lines = [line.strip() for line in text.splitlines() if line.strip(",;\t ")]
    if lines and lines[0].startswith("["):
        raise UsageError(f"{path} holds profiles. Leave out `credentials`, and name one with `profile`.")
    keys = {Key(row.get(_ID, ""), row.get(_SECRET, "")) for row in _rows(lines)} - {Key("", "")}
    if not keys:
        raise UsageError(f"{path} has no 'Access key ID' and 'Secret access key'. {_NEXT}")
    if len(keys) > 1:
        raise UsageError(f"{path} has {len(keys)} access keys. Keep the header and the line of the one to use.")
    (key,) = keys
    for name, value in (("Access key ID", key.id), ("Secret access key", key.secret)):
        if not value or value.startswith("#") or not value.isascii():
            # A spreadsheet takes a secret that begins with + for a formula, and saves #NAME? in its place.
            raise UsageError(f"The '{name}' in {path} is missing or damaged. {_NEXT}")
    return key


def _rows(lines: list[str]) -> list[dict[str, str]]:
    if not lines:
        return []
    if "=" in lines[0]:  # the old form of a root user's key
        pairs = (line.partition("=") for line in lines)
        return [{_ROOT_NAMES.get(_name(name), ""): value.strip() for name, _, value in pairs}]
    header, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
    return [{_name(name): value.strip() for name, value in zip(header, row, strict=False)} for row in rows]


def _name(heading: str) -> str:
    return "".join(filter(str.isalpha, heading.lower()))
