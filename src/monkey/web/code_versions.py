"""Which attempt ran which code. A retry with `--latest-code` gives a job another snapshot."""

from monkey.agent.metrics.batch import read_lines
from monkey.agent.site.layout import Site
from monkey.common.errors import MonkeyError
from monkey.core.store.errors import NotFound
from monkey.core.store.job_store import JobStore


def code_versions(store: JobStore, site: Site, job_id: str) -> dict[str, list[int]]:
    """Each snapshot and the attempts that had it, oldest first. The job's present code may have none yet."""
    spec = store.spec_of(job_id)
    versions: dict[str, list[int]] = {}
    for attempt in store.job(job_id).attempts:
        path = site.launch(attempt.launch).stream_path(attempt.number, 0, "runtime")
        code = next((line["code"] for line, _ in read_lines(path) if "code" in line), None)
        if not code and spec.attempt_code:  # An attempt whose command never started has recorded nothing.
            code = dict(enumerate(spec.attempt_code, 1)).get(attempt.number, spec.code)
        if code:
            versions.setdefault(code, []).append(attempt.number)
    versions.setdefault(spec.code, [])
    return versions


def code_of(store: JobStore, site: Site, job_id: str, attempt: int = 0) -> str:
    """The snapshot that this attempt ran, or with none the job's present one."""
    if not attempt:
        return store.spec_of(job_id).code
    code = next((code for code, ran in code_versions(store, site, job_id).items() if attempt in ran), None)
    if not code:
        raise NotFound(f"There is no record of the code that attempt {attempt} of {job_id} ran.")
    if not site.store.has_tree(code):
        raise MonkeyError(f"`monkey gc` has removed the code that attempt {attempt} ran.")
    return code
