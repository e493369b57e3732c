"""The way into one provider's account, and the files that the core keeps for it."""

import os
import subprocess
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar

from monkey.agent import files
from monkey.agent.storage.manifest import BadManifest
from monkey.common.errors import UsageError
from monkey.providers.cloud.backend import Account, Backend, Denied
from monkey.providers.contract import Context, Trouble
from monkey.providers.transport.connection import in_thread
from monkey.spec.providers.clouds import cloud_of
from monkey.spec.providers.provider import ProviderSpec

T = TypeVar("T")


class Access:
    """Opens the cloud's `Backend` with the provider's settings, and calls it in threads."""

    def __init__(self, spec: ProviderSpec, context: Context, environ: Mapping[str, str] | None = None) -> None:
        """`environ` is of the user's shell. Without it, what the last set-up was given is used."""
        self.spec = spec
        self.context = context
        self.cloud = cloud_of(spec.type)
        self.folder = context.home.join("clouds", spec.name)
        self.key = f"{self.folder}/key"
        self.prefix = f"{context.core_id}/{spec.name}/"  # of all that it keeps in the bucket
        self._record = f"{self.folder}/account.json"
        self._environ = environ
        self._backend: Backend | None = None
        self._stamp: object = None
        self._opening = threading.Lock()

    async def call(self, work: Callable[[Backend], T]) -> T:
        """In a thread. Whatever goes wrong is Trouble."""
        try:
            return await in_thread(lambda: work(self.backend()))
        except UsageError as error:
            raise Denied(str(error)) from None
        except BadManifest as error:
            raise Trouble(str(error)) from None

    def account(self) -> Account:
        options = {**self._place(), **self.spec.options}
        if "credentials" in options:
            options["credentials"] = self.context.home.locate(options["credentials"])
        environ = (files.read_json(self._record) or {}).get("environ") if self._environ is None else self._environ
        if environ is None:  # it was written into providers.yml by hand
            environ = self.cloud.variables_in(os.environ)
        return Account(self.context.core_id, self.spec.name, options, environ)

    def _place(self) -> dict[str, str]:
        place: dict[str, str] = (files.read_json(self._record) or {}).get("place", {})
        return place

    def refuse_to_move(self) -> None:
        """Its results, its network and any stray would be left behind, and billed."""
        for key, was in self._place().items():
            if self.spec.options.get(key, was) != was:
                raise UsageError(
                    f"{self.spec.name} was set up with the {key} {was}, which cannot change. Put that back, and either "
                    f"`monkey provider remove {self.spec.name}` first or add a provider with another --name."
                )

    def backend(self) -> Backend:
        """Blocks. A new set-up or a new key file takes effect at once."""
        account = self.account()
        with self._opening:
            stamp = [
                os.path.exists(path) and os.path.getmtime(path)
                for path in (self._record, account.options.get("credentials", ""))
            ]
            if not self._backend or stamp != self._stamp:
                self._backend, self._stamp = self.cloud.load(self.cloud.backend)(account), stamp
            assert self._backend
            return self._backend

    @property
    def is_set_up(self) -> bool:
        return os.path.exists(self._record)

    def set_up(self, say: Callable[[str], None]) -> None:
        """Blocks."""
        os.makedirs(self.folder, 0o700, exist_ok=True)
        with files.locked(f"{self.folder}/lock"):
            self.refuse_to_move()
            place = {key: value for key, value in self.backend().defaults().items() if key in self.cloud.fixed_keys}
            self.backend().set_up(self.public_key(), say)
            if self._environ is not None or not self.is_set_up:
                files.write_json(self._record, {"v": 1, "environ": self._environ, "place": place})

    def public_key(self) -> str:
        """Blocks. The key is made if there is none, and is for this provider's machines alone."""
        if self.cloud.containers:
            return ""
        if not os.path.exists(self.key):
            _ssh_keygen("-q", "-t", "ed25519", "-N", "", "-C", "monkey", "-f", self.key)
        return _ssh_keygen("-y", "-f", self.key)


def _ssh_keygen(*arguments: str) -> str:
    try:
        done = subprocess.run(["ssh-keygen", *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise UsageError("Cloud machines are reached with OpenSSH, and there is no `ssh-keygen`. Install it.") from None
    if done.returncode:
        raise UsageError(f"ssh-keygen failed: {done.stderr.strip()}")
    return done.stdout.strip()
