"""The answer to a submit. A new core gives it before it has loaded FastAPI, so nothing here imports that."""

from monkey.core.auth.team import Caller
from monkey.core.results.job_views import JobViews
from monkey.core.services.admission import Admission
from monkey.core.services.submission import Submission
from monkey.core.store.job_store import JobStore


async def accept(
    store: JobStore, job_views: JobViews, admission: Admission, caller: Caller, body: Submission
) -> dict[str, object]:
    job_id, notes = await admission.submit(caller, body)
    return {"job": job_views.brief(store.job(job_id), store.details(job_id)), "notes": notes}
