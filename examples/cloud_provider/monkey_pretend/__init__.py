"""A pretend cloud for Monkey, on Linux. Its machines are processes on this computer, and its bucket is a folder."""

import os

from monkey.providers.cloud import Cloud, Key, Value


def _folder(value: Value) -> str:
    if not os.path.isabs(path := value.text()):
        raise value.error(f"{path!r} is not a full path; write one like /var/tmp/pretend")
    return path


CLOUD = Cloud(
    "Pretend machines, which are processes on this computer.",
    "monkey_pretend.backend:PretendBackend",
    keys={"folder": Key(_folder, "Where its machines and its bucket are.", default="`~/.monkey-pretend`")},
    fixed_keys=("folder",),
    containers=True,
    scheme="pretend",
    reader="monkey_pretend.bucket:PretendReader",
)
