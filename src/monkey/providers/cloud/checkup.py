"""`monkey provider check`, for a cloud."""

from collections.abc import Awaitable, Callable

from monkey.agent.cloud import signed
from monkey.common.units import format_money, plural
from monkey.providers.cloud.backend import Backend
from monkey.providers.cloud.instances.survey import Survey
from monkey.providers.cloud.state import AccountState
from monkey.providers.contract import Finding, Trouble
from monkey.spec.job.cloud import MachineRequest
from monkey.spec.job.config import Resources


async def examine(state: AccountState, survey: Survey) -> list[Finding]:
    """All that can be tried without paying for a machine."""
    access = state.access

    async def set_up() -> str:
        await access.call(lambda backend: backend.check())
        return "the network, the key and the bucket are in place"

    async def machines() -> str:
        await survey.ask()
        await survey.know_the_machines()
        return f"{plural(len(state.store.alive()), 'machine')}, of at most {state.market().max_instances}"

    async def prices() -> str:
        await state.catalog.loaded()
        if why := state.market().lack(MachineRequest(), Resources()):
            raise Trouble(why)
        request = MachineRequest().over(state.spec.options)
        offer = state.catalog.prices.matching(request, Resources())[0]
        image = await access.call(lambda backend: backend.image(request.base_image, offer))
        return f"{state.market().quote(MachineRequest(), Resources())}, from {image}"

    def round_trip(backend: Backend) -> str:
        key = f"{access.prefix}check/probe"
        signed.post(vars(backend.bucket.upload(f"{access.prefix}check/")), key, b"probe")
        signed.get(vars(backend.bucket.download(key)))
        backend.bucket.delete([key])
        return "written and read as a machine does it"

    async def budget() -> str:
        if why := state.out_of_budget():
            raise Trouble(why)
        limit = "with no budget" if state.budget is None else f"of {format_money(state.budget)}"
        return f"{format_money(state.store.spent())} spent, {limit}"

    async def finding(name: str, check: Callable[[], Awaitable[str]]) -> Finding:
        try:
            return Finding(name, True, await check())
        except (Trouble, OSError) as error:
            repair = f"`monkey provider add {state.spec.type} --name {state.spec.name}` repairs it"
            return Finding(name, False, str(error), repair if name == "bucket" else None)

    checks = {"set-up": set_up, "machines": machines, "prices": prices, "bucket": lambda: access.call(round_trip)}
    return [await finding(name, check) for name, check in {**checks, "budget": budget}.items()]
