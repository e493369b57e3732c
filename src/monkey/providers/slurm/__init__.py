"""A Slurm cluster, through its login node or from the core's own machine.

`script` turns an order into sbatch's options, and `states` reads what Slurm says of a job. Slurm's commands run at the
site, in `agent.engines`.
"""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Callable

from monkey.agent import files
from monkey.agent.engines.batch import slurm_id
from monkey.agent.messages import Script, Ticket
from monkey.agent.site.order import Order, Private
from monkey.providers.base import checkup
from monkey.providers.base.engines import EngineProvider
from monkey.providers.base.status_poller import Status, StatusPoller
from monkey.providers.contract import Capabilities, Context, Finding, Machine, Seen, Trouble
from monkey.providers.slurm import script, states
from monkey.providers.transport.batching import Batcher
from monkey.providers.transport.connection import HERE, Transport
from monkey.providers.transport.link import Link
from monkey.providers.transport.openssh import OpenSsh
from monkey.providers.transport.timeouts import FIRST_CONTACT, wait_at_most
from monkey.spec.providers.provider import ProviderSpec

# Slurm stores a job's environment, and the core's is that of whichever shell started it, secrets and all.
_PASSED_ON = re.compile(
    r"HOME|PATH|USER|LOGNAME|SHELL|LANG|TZ|LD_LIBRARY_PATH|MODULEPATH|SLURM_CONF|MONKEY_(HOME|MEMBER)"
    r"|(LC|SBATCH|LMOD|PIP|UV)_.*|(?i:(https?|no)_proxy)"
)


class SlurmProvider(EngineProvider):
    """Leaves orders at a site on the cluster's shared file system, whose agent gives them to sbatch.

    Jobs start, are requeued and finish with the core away. While the login node or Slurm's controller does not answer,
    nothing is concluded about them.
    """

    title = "Slurm"

    @staticmethod
    def capabilities(spec: ProviderSpec) -> Capabilities:
        return Capabilities(
            engine="slurm",
            chaining=True,
            batch_scripts=True,
            runs_on_core="host" not in spec.options,
            builds_on_core="registry" in spec.options,
        )

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        super().__init__(spec, context)
        self._poll: float = spec.options.get("poll", 30)
        self._name: str = spec.options.get("host", spec.name)
        self._is_new = True
        self._trouble: str | None = None
        self._link = Link(
            self._name,
            self._transport(),
            self.home,
            pace=5,
            fetch_limit=spec.fetch_limit,
            on_news=context.on_news,
            on_change=self._on_change,
        )
        self._timeout = asyncio.get_running_loop().call_later(FIRST_CONTACT, self._on_change, self._link)
        self._releasing: Batcher[bool, None] = Batcher(self._link.engine.release)
        self.poller = StatusPoller(self._list, context.on_news, usually=self._poll, at_most=self._poll / 3)

    def _transport(self) -> Transport:
        home, options = self.context.home, self.spec.options
        site, python = (
            f"{options.get('path', '~/.monkey-site')}/{self.context.core_id}",
            options.get("python", "python3"),
        )
        if "host" not in options:
            env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
            return Transport(lambda: HERE, site, python, env=env, before=self.spec.before)
        config = ("-F", home.locate(options["ssh_config"])) if "ssh_config" in options else ()
        ssh = OpenSsh(home, self.spec.name, options["host"], config)
        return Transport(ssh.shell, site, python, ssh.refusal, ssh, before=self.spec.before)

    def _on_change(self, link: Link) -> None:
        if self._is_new or link.trouble != self._trouble:
            self._is_new, self._trouble = False, link.trouble
            self.context.on_machines()

    @property
    def identity(self) -> str:
        facts = self._link.facts
        return f"{facts['site']} ({facts['site_id']})" if facts else ""

    def machines(self) -> list[Machine]:
        link = self._link
        return [
            Machine(
                self._name,
                trouble=link.trouble,
                connecting=self._is_new,
                site=self.identity,
                facts={key: value for key, value in link.facts.items() if key not in ("has_gpus", "load")},
                engine="slurm",
            )
        ]

    def site(self, instance: str) -> Link:
        return self._link

    def script(self, order: Order) -> Script | None:
        return None if order.rank or order.within else self._script(order)

    def _script(self, order: Order) -> Script:
        name, transport = f"{order.sweep or order.job}.{files.unique_name()[:6]}", self._link.transport
        options = script.options(order, self.spec.options)
        text = script.text(options, transport.python, self._link.facts.get("site", transport.site), name)
        # As arguments too: SBATCH_* variables beat a script's own lines.
        return {
            "name": name,
            "options": [*options, f"--chdir={self._link.facts.get('site')}"],
            "text": text,
            "pause": self._poll,
        }

    def plan(self, instance: str, order: Order) -> str:
        return f"{self._name} would prepare its environment and give this to sbatch:\n\n{self._script(order)['text']}"

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        order = await self.with_built_image(order, say)
        order.request["time"] = script.time_limit(order, self.spec.options)  # the site reads these too
        order.request.setdefault("build_on", self.spec.options.get("build_on"))
        await self.stage(instance, order, private, say)
        return await self.look(instance, order.launch)

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        await wait_at_most(FIRST_CONTACT, self._link.tried)
        return await super().observe(instance, launches)

    async def _list(self, tickets: dict[str, Ticket | None]) -> dict[str, Status]:
        by_cluster: defaultdict[str | None, dict[str, Ticket | None]] = defaultdict(dict)
        for launch, ticket in tickets.items():
            own = None if "shares_allocation" in (ticket or {}) else ticket
            by_cluster[own.get("cluster") if own else self.spec.options.get("slurm_cluster")][launch] = own
        found: dict[str, Status] = {}
        for cluster, its_tickets in by_cluster.items():  # each numbers its jobs by itself
            found |= await self._list_cluster(cluster, its_tickets)
        return found

    async def _list_cluster(self, cluster: str | None, tickets: dict[str, Ticket | None]) -> dict[str, Status]:
        ids = {name: (ticket and slurm_id(ticket)) or "" for name, ticket in tickets.items()}
        answer = await self._link.engine.list_slurm(list(filter(None, ids.values())), cluster)
        rows = {}  # by id, and by name for a job whose sbatch gave none
        for job, index, *facts, name in answer["rows"]:
            task = int(index) if index.isdigit() else None
            rows[job, task] = rows[name, task] = (job, *facts)
        found = {}
        for launch, ticket in tickets.items():
            if ticket and (row := rows.get((ticket["id"] or ticket["name"], ticket["index"]))):
                found[launch] = states.status_of(slurm_id(ticket, row[0]) or "", *row[1:])
            elif state := answer["history"].get(ids[launch]):
                found[launch] = states.status_of(ids[launch], state)
            else:
                found[launch] = states.unlisted(ids[launch], self.lost_after)
        return found

    async def revoke(self, instance: str, launch: str) -> None:
        await self._link.engine.revoke(launch)

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        self.poller.forget(launch)
        await self._releasing.ask(launch, keep_logs)

    async def examine(self, instance: str) -> list[Finding]:
        findings = checkup.basics(self._link)
        if self._link.trouble:
            return findings
        trial = self._script(Order("check.1", "check", 1, [], "", cpus_given=False))
        try:
            version = await self._link.engine.try_slurm(trial)
        except Trouble as error:
            remedy = "see that sbatch works there, and correct the provider's settings in providers.yml"
            return [*findings, Finding("sbatch", False, str(error), remedy)]
        return [*findings, Finding("sbatch", True, f"{version} would accept a job")]

    async def refresh(self, *, log_in: bool = False) -> None:
        if log_in:
            self._link.redial()
        await wait_at_most(25 if log_in else FIRST_CONTACT, self._link.tried)

    async def close(self) -> None:
        self._timeout.cancel()
        await self.poller.close()
        await self._link.close()
