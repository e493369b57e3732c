"""The files of a job that an address names: its outputs or its code, of some attempt, at some path."""

import glob
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from monkey.agent.metrics.batch import read_lines
from monkey.agent.server.browse import Listing
from monkey.agent.site.layout import Site
from monkey.agent.storage import trees
from monkey.agent.storage.manifest import Entry
from monkey.common.errors import MonkeyError
from monkey.core.api.common import Given, NamedJob
from monkey.core.jobs.model import Job
from monkey.core.results.browse import Browser, Folder, ask_stored
from monkey.core.results.outputs import Choice, Outputs
from monkey.core.store.errors import NotFound
from monkey.core.store.job_store import JobStore
from monkey.spec.job.submission import JobSpec
from monkey.web.rendering import query_of


@dataclass(eq=False)
class Selection:
    """Pages and downloads both start from this. Its methods raise Trouble if the files are out of reach."""

    job: Job
    area: str
    path: str
    choice: Choice
    _spec: JobSpec
    _site: Site
    _outputs: Outputs
    _browser: Browser

    async def survey(self) -> tuple[Folder, Listing]:
        """What is there, without bringing it home."""
        if self.area == "outputs":
            return await self._browser.look(self.job.id, lambda folder: folder.listing(self.path), self.choice)
        code = Folder(self._site, None, {"snapshot": self._code()})
        return await ask_stored(code, lambda folder: folder.listing(self.path))

    async def entry(self, without: list[str]) -> Entry | None:
        """What is there, once it is in the home store. No more than that is brought home."""
        if self.area == "code":
            return trees.find(self._site.store, self._code(), self.path)
        own, *others = (f"./{glob.escape(each)}" for each in (self.path, *without))
        snapshot, _ = await self._outputs.fetch(self.job.id, [own] if self.path else [], others, self.choice)
        return trees.find(self._site.store, snapshot, self.path)

    def code_versions(self) -> dict[str, list[int]]:
        """Each snapshot and the attempts that had it, oldest first. The job's present code may have none yet."""
        versions: dict[str, list[int]] = {}
        for attempt in self.job.attempts:
            path = self._site.launch(attempt.launch).stream_path(attempt.number, 0, "runtime")
            code = next((line["code"] for line, _ in read_lines(path) if "code" in line), None)
            if not code and self._spec.attempt_code:  # An attempt whose command never started has recorded nothing.
                code = dict(enumerate(self._spec.attempt_code, 1)).get(attempt.number, self._spec.code)
            if code:
                versions.setdefault(code, []).append(attempt.number)
        versions.setdefault(self._spec.code, [])
        return versions

    def _code(self) -> str:
        if not (attempt := self.choice.attempt):
            return self._spec.code
        if not (code := next((code for code, ran in self.code_versions().items() if attempt in ran), None)):
            raise NotFound(f"There is no record of the code that attempt {attempt} of {self.job.id} ran.")
        if not self._site.store.has_tree(code):
            raise MonkeyError(f"`monkey gc` has removed the code that attempt {attempt} ran.")
        return code


async def _selection(
    request: Request,
    store: Given[JobStore],
    site: Given[Site],
    outputs: Given[Outputs],
    browser: Given[Browser],
    job: NamedJob,
    attempt: int = 0,
    checkpoint: int = 0,
) -> Selection:
    area, path = request.scope["path"].split("/")[3], query_of(request).get("path", [""])[0].strip("/")
    choice = Choice(attempt or None, checkpoint or None)
    return Selection(job, area, path, choice, store.spec_of(job.id), site, outputs, browser)


Selected = Annotated[Selection, Depends(_selection)]
