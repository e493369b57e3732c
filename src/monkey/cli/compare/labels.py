"""`monkey tag` and `monkey note`."""

import click

from monkey.cli.common import client, job_argument, jobs_argument, json_option, print_json, print_lines
from monkey.cli.common import note as tell
from monkey.common.tables import printable


@click.command()
@jobs_argument()
@click.argument("tag")
@click.option("--remove", is_flag=True, help="Take the tag off.")
@json_option
def tag(jobs: tuple[str, ...], tag: str, remove: bool, as_json: bool) -> None:
    """Tag jobs or sweeps, to find them again.

    Commas separate several tags. A sweep's tags go on its trials too. `monkey list jobs --tag TAG` finds them.
    """
    changed = client().post("tags", jobs=jobs, tags=[tag], remove=remove)
    if as_json:
        print_json(changed)
        return
    for each in changed:
        tell(f"{each['id']} has " + (f"the tags: {', '.join(each['tags'])}" if each["tags"] else "no tags"))


@click.command()
@job_argument
@click.argument("text", nargs=-1, metavar="[TEXT]...")
@json_option
def note(job: str, text: tuple[str, ...], as_json: bool) -> None:
    """Write a note on a job or a sweep, or print the one that it has.

    The text replaces the note, and '' removes it.
    """
    found = client().post("note", job=job, text=" ".join(text)) if text else client().get("thing", id=job)
    if as_json:
        print_json(found)
    elif not found["note"]:
        tell(f"{found['id']} has no note")
    elif text:
        tell(f"{found['id']} has the note")
    else:
        print_lines(map(printable, found["note"].splitlines()))
