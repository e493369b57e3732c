"""`monkey rm`, `gc` and `completion`."""

import click

from monkey.cli.common import client, jobs_argument, json_option, note, print_json
from monkey.common.units import format_size, plural


@click.command()
@jobs_argument()
@click.option("--force", is_flag=True, help="Do so even if a silent machine may still be running one.")
@json_option
def rm(jobs: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Forget finished jobs, with their logs and outputs."""
    removed = client().post("remove", jobs=jobs, force=force)
    note(f"Removed {plural(len(removed['removed']), 'job')}. `monkey gc` frees the disk that their files take.")
    if as_json:
        print_json(removed)


@click.command()
@click.option("--caches", is_flag=True, help="Also remove every environment and download that is idle now.")
@json_option
def gc(caches: bool, as_json: bool) -> None:
    """Free the disk that no job needs, here and on every machine.

    Environments and downloads go after 14 days unused.
    """
    from monkey.client.connection.stores import empty_transit

    connection = client()
    sites = [empty_transit(connection)] if connection.far else []
    if not connection.is_shared or connection.get("core")["admin"]:
        sites += connection.post("gc", caches=caches)
    if as_json:
        print_json({"freed": sum(site["freed"] for site in sites), "sites": sites})
        return
    for site in sites:
        result = f"skipped, since {site['reason']}" if site["reason"] else f"freed {format_size(site['freed'])}"
        click.echo(f"{site['site']}: {result}")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, options, ids and providers.

    \b
    bash, zsh:  eval "$(monkey completion bash)"   in your rc file
    fish:       monkey completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "monkey", "_MONKEY_COMPLETE", f"{shell}_source")
