"""Gets a launch's machine, files and secrets ready, just before it starts."""

import contextlib
import glob
import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from monkey.agent.folder import as_left
from monkey.agent.metrics.batch import read_lines
from monkey.agent.runner.masking import reveal
from monkey.agent.site.layout import Site
from monkey.agent.site.order import Order, Private
from monkey.common.answers import Answers
from monkey.common.errors import MonkeyError
from monkey.common.home import Home
from monkey.core.billing.cost_tracker import CostTracker
from monkey.core.jobs import lifecycle
from monkey.core.jobs.model import Job, Launch
from monkey.core.launches import cpu_share, earlier_log, installer, orders
from monkey.core.launches.registry import Registry
from monkey.core.results import best_trials, outputs
from monkey.core.results.outputs import LAST, Outputs
from monkey.core.services import buckets
from monkey.core.services.disk.auto_cleanup import AutoCleanup
from monkey.core.store.job_store import JobStore
from monkey.core.store.secrets import Confidential, SecretStore
from monkey.providers.contract import NotSent, Trouble
from monkey.providers.transport.batching import Shared
from monkey.providers.transport.connection import in_thread
from monkey.spec.job.submission import JobOutput, JobSpec

_installers: Shared[str | None] = Shared()


@dataclass(eq=False)
class LaunchPreparer:
    """A launch's controller calls this. MonkeyError fails the job, and Trouble only delays it."""

    _store: JobStore
    _registry: Registry
    _home: Home
    _site: Site
    _secret_store: SecretStore
    _costs: CostTracker
    _outputs: Outputs
    _auto_cleanup: AutoCleanup

    async def ready_machine(self, job: Job, launch: Launch, say: Callable[[str], None]) -> None:
        if provisioner := self._registry.provisioner(launch.allocation.provider):
            spec = self._store.spec_of(job.id)
            await self._costs.admit(job.id, launch)
            price = provisioner.hourly_price(launch.allocation.instance, planned=True)
            await provisioner.provision(launch.allocation.instance, [spec.code, *spec.data.values()], say)
            if (
                provisioner.hourly_price(launch.allocation.instance, planned=True) > price
            ):  # It was made in a dearer zone.
                await self._costs.admit(job.id, launch)
            self._store.change(job.id, lambda now: lifecycle.provisioned(now, launch.name))
            self._costs.review()  # The machine is to be told its deadline with the order.
        await self._auto_cleanup.make_room(job, launch.allocation)

    async def order(self, job: Job, launch: Launch) -> tuple[Order, Private]:
        """The order, with all that it names in the home site's store. Raises MonkeyError if there can never be one."""
        details = self._store.details(job.id)
        spec = self._store.spec(details.spec)
        provider = self._registry.get(launch.allocation.provider)
        machine = next(
            (each for each in provider.machines() if each.engine or each.name == launch.allocation.instance), None
        )
        if not machine:
            raise MonkeyError(
                f"{launch.allocation.instance} left providers.yml as the job was starting; `monkey retry` it"
            )
        if machine.trouble or (launch.allocation.gpus and not machine.known):
            raise NotSent(machine.trouble or f"waiting to hear of the GPUs of {machine.name}")
        stored = self._secret_store.get(details.private)
        if not stored:
            raise MonkeyError(
                f"its secrets and shell variables are gone from {self._secret_store.folder}; `monkey rerun` it"
            )
        order = orders.compose(job, launch, details, spec, provider.spec, machine)
        order.submitted_at = self._store.code_taken_at(job)
        typed_secrets = stored.named_secrets()
        order.command = [reveal(word, typed_secrets) for word in order.command]
        order.env = {name: reveal(text, typed_secrets) for name, text in order.env.items()}
        if job.output and job.output.provider and not (job.checkpoint or spec.persist or spec.no_persist):
            await self._start_from_outputs(job, launch, order)
        if job.attempts and order.batch_script.get("logs"):
            order.batch_script |= await in_thread(lambda: earlier_log.snapshot_of(self._site, job))
        plan = sweep.plan if (sweep := self._store.sweeps.get(job.sweep or "")) else None
        if not machine.engine:
            order.sharing = cpu_share.expected(
                job, launch.allocation, machine, self._store.usage, plan, len(provider.machines())
            )
        order.watched = bool(plan and plan.pruner)
        if plan and (goal := plan.goal):
            order.goal, order.goal_is_high, order.goal_is_best = goal.metric, goal.maximize, goal.best
        if plan and self._store.throttles(job):
            order.at_once = plan.max_parallel
        if (leads := self._store.leads(job, provider.spec.name)) is None:
            raise Trouble("a job that it runs after has left the queue")  # and this launch is being recalled
        order.after = leads
        order.after_any = [each for each in leads if {each, self._store.job(each).sweep} & {*job.after_any}]
        order.versions = await buckets.versions(self._registry, spec.downloads, stored)
        for path, source in spec.outputs.items():
            if source.is_best:
                await self._take_best(job, order, path, source)
            elif source.job in leads:
                order.outputs[path] = [source.job, source.path]
            else:
                order.data[path] = await self._other_jobs_output(path, source)
        if order.env_type in ("pip", "uv") and not machine.facts.get("has_pip"):
            python = machine.facts.get("python", "3.8")  # a pod's is not known yet
            order.installer = await _installers.run(
                python, lambda: in_thread(lambda: installer.pip_for(self._site, python, stored.shell))
            )
        at_home = machine.facts.get("is_home", False)
        files = self._files_for(spec, stored, at_home)
        topics = spec.extras.private_files
        order.private_files = {path: topics.get(path, "settings") for path in files}
        order.left_out |= {path: topic for path, topic in topics.items() if path not in files}
        masked = replace(stored, files=files).keys_in_files()
        return order, Private(stored.secrets, stored.shell if at_home else None, files, masked)

    def _files_for(self, spec: JobSpec, stored: Confidential, at_home: bool) -> dict[str, str]:
        """The user may have answered since the submit, or changed their mind."""
        if at_home or not stored.files:
            return stored.files
        answers = Answers(self._home, spec.origin)

        def may_leave(path: str) -> bool:
            answer = answers.get(spec.extras.private_files.get(path, "env"))
            return path not in spec.extras.staying if answer is None else answer

        return {path: content for path, content in stored.files.items() if may_leave(path)}

    async def _start_from_outputs(self, job: Job, launch: Launch, order: Order) -> None:
        """Results too large for a checkpoint stayed at their site, and travel only if the job goes elsewhere."""
        assert job.output
        is_there = (job.output.provider, job.output.instance) == (
            launch.allocation.provider,
            launch.allocation.instance,
        )
        if is_there and job.output.is_away:  # what has been purged there may be at home, or else is found to be lost
            is_there = await self._outputs.site_of(job.output).is_whole(job.output.snapshot)
        order.start = job.output.snapshot if is_there else await self._outputs.as_start(job.id)
        order.start_is_own = True

    def _deleted_by(self, job: Job) -> list[str] | None:
        """None for a job of a release that did not record it."""
        if not (attempt := job.attempt(outputs.stored(job, LAST)[1])):
            return None
        path = self._site.launch(attempt.launch).stream_path(attempt.number, 0, "runtime")
        return next((line["deleted"] for line, _ in read_lines(path) if "deleted" in line), None)

    async def _take_best(self, job: Job, order: Order, path: str, source: JobOutput) -> None:
        """While some trials are still in the engine's queue, the runner must hold them against the best so far."""
        history = self._store.history
        await self._store.written()
        if not (choice := best_trials.settled_for(history, self._site, job).get(path)):
            if any(self._store.job(each).sweep == source.job for each in order.after):
                return await self._leave_choice(order, path, source)
            leader = await best_trials.leader_of(history, self._site, source.job)
            choice = {"trial": leader.trial, "metric": leader.metric}
        order.choices[path] = choice
        order.data[path] = await self._other_jobs_output(path, JobOutput(choice["trial"], source.path))

    async def _leave_choice(self, order: Order, path: str, source: JobOutput) -> None:
        history, goal, known = self._store.history, self._store.sweep(source.job).plan.goal, {}
        with contextlib.suppress(MonkeyError):  # There may be no leader yet, and one without that output may yet lose.
            leader = await best_trials.leader_of(history, self._site, source.job)
            known[leader.trial] = leader.score
            order.data[path] = await self._other_jobs_output(path, JobOutput(leader.trial, source.path))
        trials = [each for each in history.trials(source.job) if each in order.after or each in known]
        metric = goal.metric if goal else ""
        order.contests[path] = {
            "trials": trials if goal else [],
            "known": known,
            "source": source.path,
            "metric": metric,
        }

    async def _other_jobs_output(self, path: str, source: JobOutput) -> str:
        include = ["/" + glob.escape(source.path)] if source.path != "." else []
        snapshot, _ = await self._outputs.fetch(source.job, include, [], LAST)
        spec, deleted = self._store.spec_of(source.job), self._deleted_by(self._store.job(source.job))
        given = (snapshot, spec.code, spec.data, deleted, source.path, os.path.basename(path))
        if not (found := await in_thread(lambda: as_left.extract(self._site.store, *given))):
            raise MonkeyError(
                f"{source.job} has no output `{source.path}`; `monkey output {source.job}` shows what it has"
            )
        return found
