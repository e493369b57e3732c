"""Keeps the keys to cloud accounts out of snapshots, which go to buckets and machines."""

import contextlib
import glob
import os

from monkey._home import Home
from monkey.agent import files
from monkey.agent.listing import Listing, stamp_of

_VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE")
_USUAL = ("~/.aws/credentials", "~/.config/gcloud/application_default_credentials.json")


class Keys:
    """Known by their stamps, so that a link or a second name hides none."""

    def __init__(self, home: Home) -> None:
        self._stamps = set()
        for path in _paths(home):
            with contextlib.suppress(OSError):
                self._stamps.add(stamp_of(os.stat(home.locate(path))))

    def take_out(self, listing: Listing) -> list[str]:
        """Returns a note on each that was there."""
        return [f"{path} is the key to a cloud account, so it is left out." for path in self._take_out(listing)]

    def _take_out(self, listing: Listing) -> list[str]:
        found = []
        for name, value in list(listing.items()) if self._stamps else ():
            if isinstance(value, dict):
                found += [f"{name}/{path}" for path in self._take_out(value)]
            elif value in self._stamps:
                del listing[name]
                found.append(name)
        return found


def _paths(home: Home) -> list[str]:
    paths = []
    for record in glob.glob(f"{glob.escape(home.path)}/clouds/*/account.json"):
        environ = (files.read_json(record) or {}).get("environ") or {}
        paths += [*_USUAL, *(environ[name] for name in _VARIABLES if name in environ)]
    with contextlib.suppress(FileNotFoundError), open(home.providers_file, "rb") as file:
        if b"credentials" in file.read().replace(b"\0", b""):  # parsing it would slow everyone else's submits
            from monkey.spec.providers_file import load_providers

            paths += filter(None, (each.options.get("credentials") for each in load_providers(home.providers_file)))
    return paths
