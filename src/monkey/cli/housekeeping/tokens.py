"""`monkey core token`."""

import click

from monkey.cli.common import client, json_option, note, print_json, print_lines
from monkey.common.tables import local_time, table
from monkey.common.units import plural


@click.group()
def token() -> None:
    """Issue, list or revoke a team's tokens. For admins."""


@token.command()
@click.argument("user", metavar="NAME")
@click.option("--admin", is_flag=True, help="It may change every job, reach every machine, and issue tokens.")
@json_option
def issue(user: str, admin: bool, as_json: bool) -> None:
    """Make a personal token, and print it this once.

    A user may have several.
    """
    issued = client().post("team/tokens", user=user, admin=admin)
    print_json(issued) if as_json else click.echo(issued["token"])
    note(f"{user} sets MONKEY_TOKEN to that, and MONKEY_CORE={issued['url']}. It cannot be shown again.")


@token.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the tokens that are in force, each with its id, user and role."""
    found = client().get("team/tokens")
    if as_json:
        print_json(found)
    elif not found:
        note("No tokens. Try: monkey core token issue NAME")
    else:
        rows = [
            [each["id"], each["user"], "admin" if each["admin"] else "user", local_time(each["created_at"])]
            for each in found
        ]
        print_lines(table(["ID", "USER", "ROLE", "ISSUED"], rows))


@token.command()
@click.argument("which", metavar="NAME|ID")
@json_option
def revoke(which: str, as_json: bool) -> None:
    """End one token, or all of a user's, at once. Their jobs go on.

    Give a token's id or a user's name. Shells that were opened with it close.
    """
    revoked = client().post("team/tokens/revoke", which=which)
    print_json(revoked) if as_json else note(f"Revoked {plural(len(revoked), 'token')} of {revoked[0]['user']}.")
