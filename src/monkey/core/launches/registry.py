"""The providers that providers.yml names, kept in step with the file."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from monkey.agent.storage.listing import stamp_of
from monkey.common.errors import MonkeyError, UsageError
from monkey.core.scheduler.placement import Pool
from monkey.providers import loading
from monkey.providers.contract import Capabilities, Context, Provider, Trouble
from monkey.providers.provisioning.market import MachineOrders
from monkey.providers.provisioning.provisioner import Provisioner
from monkey.spec.providers.provider import ProviderSpec
from monkey.spec.providers.providers_file import load_providers
from monkey.spec.yaml.value import suggest

log = logging.getLogger(__name__)


class Registry:
    """Makes a provider for each entry of providers.yml, and hands them to the rest of the core by name.

    If the file is wrong, `error` says why and the last good settings stay in force. A provider that has left the file
    is made again when one of its jobs needs it.
    """

    def __init__(
        self,
        context: Context,
        past: Mapping[str, Mapping[str, Any]],
        remember: Callable[[object], None],
        in_use: Callable[[], set[tuple[str, str]]],
    ) -> None:
        """`past` has the last settings of every provider ever named: one that is removed may still hold jobs.

        `in_use` gives each provider and instance that has a launch whose end is not yet known, or outputs to fetch.
        """
        self.context = context
        self.current: dict[str, Provider] = {}
        self.error: str | None = None
        self._past = past
        self._remember = remember
        self._in_use = in_use
        self._capabilities: dict[str, Capabilities] = {}
        self._retired: dict[str, Provider] = {}
        self._stamps: dict[str, object] = {context.home.providers_file: "unread"}
        self._closing: set[asyncio.Task[None]] = set()

    def reload(self) -> None:
        """Cheap when nothing has changed."""
        stamps = {path: _stamp(path) for path in self._stamps}
        if stamps == self._stamps:
            return
        edited = {path for path, stamp in stamps.items() if stamp != self._stamps[path]}
        self._stamps = stamps
        try:
            specs = load_providers(self.context.home.providers_file)
            self.refuse_to_move_sites(specs)
            self._switch_to(specs, edited)
            self.error = None
        except MonkeyError as error:
            if str(error) != self.error:
                log.warning("%s", error)
            self.error = str(error)
            if not self.current:  # a new core
                with contextlib.suppress(MonkeyError):
                    self._switch_to(
                        [self._last_spec(name) for name in self._past if self._past[name].get("listed")], edited
                    )

    def reload_or_refuse(self) -> None:
        """For a request that must not go by the last good settings."""
        self.reload()
        if self.error:
            raise UsageError(self.error)

    def refuse_to_move_sites(self, specs: Sequence[ProviderSpec]) -> None:
        """Looked for in a new folder, outputs would seem lost, and a running job would be started a second time."""
        past = {name: (each["type"], each["options"]) for name, each in self._past.items()}
        named = {each.name: each for each in specs if past.get(each.name) not in (None, (each.type, each.options))}
        for name, instance in self._in_use() if named else ():
            sites = (
                {spec.site_of(instance) for spec in (named[name], self._last_spec(name))} if name in named else set()
            )
            if len(sites - {None}) > 1:
                self._stamps[self.context.home.providers_file] = "unread"  # it takes effect once the jobs are gone
                raise UsageError(
                    f"{self.context.home.providers_file} changes the `path`, volume or type of {instance}, "
                    "which has jobs, or outputs that are only there. Undo that. Then let the jobs end or pause them, "
                    "and fetch the outputs with `monkey output` or give them up with `monkey rm`."
                )

    def _switch_to(self, specs: Sequence[ProviderSpec], edited: set[str]) -> None:
        """All of them or, if one is wrong, none."""
        fresh: dict[str, Provider] = {}
        try:
            for spec in specs:
                fresh[spec.name] = self._provider_for(spec, edited)
        except MonkeyError:
            self._close(set(fresh.values()) - set(self.current.values()))
            raise
        revived = [self._retired.pop(name) for name in fresh if name in self._retired]
        self._close({*self.current.values(), *revived} - set(fresh.values()))
        self.current = fresh
        for spec in specs:
            fresh[spec.name].spec = spec
        settings = {name: {**each, "listed": False} for name, each in self._past.items()}
        settings |= {spec.name: {**asdict(spec), "before": list(spec.before), "listed": True} for spec in specs}
        if settings != self._past:
            self._past, self._capabilities = settings, {}
            self._remember(settings)
        for name in self._past.keys() - fresh.keys():
            if loading.has_machines(self._last_spec(name), self.context):
                with contextlib.suppress(Trouble):
                    self.get(name)  # a cloud that has left the file must still delete its machines
        self.context.on_machines()

    def _last_spec(self, name: str) -> ProviderSpec:
        return ProviderSpec(**{key: value for key, value in self._past[name].items() if key != "listed"})

    def _provider_for(self, spec: ProviderSpec, edited: set[str]) -> Provider:
        """The one in use, if only its limits or `before` have changed: those need no new connection."""
        inventory = spec.options.get("inventory") and self.context.home.locate(spec.options["inventory"])
        if inventory:
            self._stamps.setdefault(inventory, _stamp(inventory))
        known = self.current.get(spec.name)
        if known and inventory not in edited and (known.spec.type, known.spec.options) == (spec.type, spec.options):
            return known
        return loading.create(spec, self.context)

    def capabilities(self, name: str) -> Capabilities:
        """Old jobs ask this of providers that have left the file, and that must not be connected to for it."""
        if name not in self._capabilities and name in self._past:
            self._capabilities[name] = loading.capabilities_of(self._last_spec(name))
        return self._capabilities.get(name) or Capabilities()

    def get(self, name: str) -> Provider:
        if name not in self.current and name not in self._retired:
            if name not in self._past:
                raise Trouble(f"provider {name} is not in providers.yml")
            try:
                self._retired[name] = loading.create(self._last_spec(name), self.context)
            except MonkeyError as error:
                raise Trouble(f"provider {name} cannot be reached: {error}") from None
        return self.current.get(name) or self._retired[name]

    def pools(self) -> dict[str, Pool]:
        markets = {name: each.market() for name, each in self.provisioners().items()}
        return {
            name: Pool(
                each.machines(), each.spec.max_jobs, each.spec.max_gpus, self.capabilities(name), markets.get(name)
            )
            for name, each in self.current.items()
        }

    def carry_out(self, orders: Mapping[str, MachineOrders]) -> None:
        """Hand the scheduler's orders to their providers, in the turn of the loop in which it read `pools`."""
        for name, each in orders.items():
            self.provisioners()[name].carry_out(each)

    def chains(self, name: str) -> bool:
        return name in self.current and self.capabilities(name).chaining

    def provisioner(self, name: str) -> Provisioner | None:
        return loading.provisioner_of(self.get(name)) if self.capabilities(name).makes_machines else None

    def provisioners(self) -> dict[str, Provisioner]:
        return {name: found for name in self.current if (found := self.provisioner(name))}

    def chosen_provisioner(self, name: str | None) -> tuple[str, Provisioner]:
        """The one that a user names, or else the first. Raises UsageError if there is none."""
        self.reload_or_refuse()
        if not (known := self.provisioners()):
            raise UsageError("No provider makes machines. Add a cloud with `monkey provider add`.")
        if name and name not in known:
            raise UsageError(f"There is no cloud provider {name!r}; {suggest(name, known)}")
        return (name := name or next(iter(known))), known[name]

    def _close(self, providers: set[Provider]) -> None:
        for provider in providers:
            task = asyncio.create_task(provider.close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        await asyncio.gather(
            *self._closing, *(each.close() for each in [*self.current.values(), *self._retired.values()])
        )


def _stamp(path: str) -> object:
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return None
