"""`monkey provider`."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING

import click

from monkey.cli.common import (
    client,
    complete_provider,
    json_option,
    note,
    only_on_the_cores_machine,
    print_json,
    print_lines,
)
from monkey.cli.machines.provider_add import add
from monkey.common.errors import MonkeyError, UsageError
from monkey.common.tables import printable, table, with_reasons
from monkey.common.units import plural

if TYPE_CHECKING:
    from monkey.spec.views.machines import ProviderView, RouteView


name_argument = click.argument("name", shell_complete=complete_provider)


@click.group(commands=[add])
def provider() -> None:
    """Add, check, log in to or remove a provider."""


def _reconnect(name: str | None) -> list[ProviderView]:
    """Have the core try refused logins once more, with this shell's ssh agent."""
    agent = None if (connection := client()).far else os.environ.get("SSH_AUTH_SOCK")
    found: list[ProviderView] = connection.post("providers", name=name, log_in=True, ssh_agent=agent)
    return found


@provider.command()
@click.argument("name", required=False, shell_complete=complete_provider)
@json_option
def check(name: str | None, as_json: bool) -> None:
    """Try all that a job will need, and give a remedy for each fault. With no NAME, try every provider."""
    found = _reconnect(name)
    if name and found[0]["reason"] and found[0]["spent"] is None:
        raise MonkeyError(f"{name} cannot be checked: {found[0]['reason']}.")
    machines = client().post("checks", providers=[each["name"] for each in found])
    if as_json:
        print_json(machines)
    else:
        findings = [(machine["name"], each) for machine in machines for each in machine["checks"]]
        rows = [[host, each["check"], "ok" if each["ok"] else "FAULT", each["detail"]] for host, each in findings]
        lines = table(["INSTANCE", "CHECK", "RESULT", "DETAIL"], rows)
        print_lines(with_reasons(lines, [each["remedy"] for _, each in findings]))
    sys.exit(int(not all(machine["ok"] for machine in machines)))


@provider.command()
@name_argument
@click.option(
    "-i", "--instance", multiple=True, metavar="HOST[,HOST]", help="Log in to these, even if they are connected."
)
def login(name: str, instance: tuple[str, ...]) -> None:
    """Log in where ssh asks for a password, a code or a new host key.

    The connection stays open, and Monkey uses it from then on.
    """
    import subprocess

    from monkey.agent import files
    from monkey.client.machines.remote import find_routes

    only_on_the_cores_machine()
    client().post("providers", name=name)  # so that the core has tried each
    routes = [route for route in find_routes(client(), (name,), instance) if route["ssh"]]
    for route in sorted(routes, key=lambda route: not route["refused"]):
        if (ssh := route["ssh"]) and (instance or route["trouble"]) and not _tell_master(route, "ping"):
            if not _can_prompt():  # ssh would try empty passwords, which count as failed logins
                note(f"There is no terminal for ssh to ask on, so {route['name']} is tried with keys only.")
                continue
            note(f"Logging in to {route['name']}.")
            files.remove(str(ssh["socket"]))  # one left by a master that was killed
            subprocess.run(ssh["open"], stdout=subprocess.DEVNULL)
    wanted = {route["name"] for route in routes}
    machines = [each for each in _reconnect(name)[0]["instances"] if each["name"] in wanted or not wanted]
    for each in machines:
        note(printable(each["reason"]) if each["state"] == "unreachable" else f"{each['name']} is connected.")
    sys.exit(int(any(each["state"] == "unreachable" for each in machines)))


def _can_prompt() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return bool(os.environ.get("SSH_ASKPASS"))
    return True


def _tell_master(route: RouteView, what: str) -> bool:
    import subprocess

    if not (route["ssh"] and os.path.exists(str(route["ssh"]["socket"]))):
        return False
    return not subprocess.run(route["ssh"][what], stdin=subprocess.DEVNULL, capture_output=True).returncode


@provider.command()
@name_argument
@click.option(
    "--force", is_flag=True, help="Do so even with jobs there. Running ones finish, and queued ones wait to be moved."
)
@click.option("--keep", is_flag=True, help="Delete nothing in a cloud.")
@click.option("-y", "--yes", is_flag=True, help="Agree to delete the results that only a cloud's bucket has.")
@json_option
def remove(name: str, force: bool, keep: bool, yes: bool, as_json: bool) -> None:
    """Take a provider out of providers.yml.

    Of a cloud, the machines, network, key and bucket that Monkey made are deleted. Other machines keep their files.
    """
    from monkey.client.machines.remote import find_routes
    from monkey.common.home import Home
    from monkey.spec.providers import providers_edit
    from monkey.spec.providers.clouds import cloud_types
    from monkey.spec.providers.providers_file import load_providers
    from monkey.spec.yaml.value import suggest

    only_on_the_cores_machine()
    path = Home.default().providers_file
    if name not in (names := {each.name: each.type for each in load_providers(path)}):
        raise UsageError(f"There is no provider {name!r}; {suggest(name, names)}")
    jobs, routes = client().get("dependants", provider=name), []
    takes_down = names[name] in cloud_types() and not keep
    if jobs and (takes_down or not force):
        shown = ", ".join(jobs[:3]) + ", ..." * (len(jobs) > 3)
        count, flags = plural(len(jobs), "unfinished job"), "--force --keep" if takes_down else "--force"
        raise MonkeyError(f"{name} has {count} ({shown}). Move or cancel them first, or add {flags}.")
    if takes_down:
        _take_down(name, yes)
    with contextlib.suppress(UsageError):  # it may be going because its settings are broken
        routes = [] if jobs else find_routes(client(), (name,), ())
    if names[name] in cloud_types() and routes:
        note(f"The core still deletes {', '.join(route['name'] for route in routes)}, once idle.")
    if cluster := next((each.options.get("gke") for each in load_providers(path) if each.name == name), None):
        note(f"The GKE cluster {cluster} is not deleted, and is still billed.")
    providers_edit.remove(path, name)
    left = load_providers(path)
    for route in routes:
        _tell_master(route, "close")
    note(f"Removed {name}. The default provider is {left[0].name}.")
    if as_json:
        print_json({"removed": name, "default": left[0].name, "jobs": jobs})


def _take_down(name: str, yes: bool) -> None:
    delete = True
    if (jobs := client().get(f"clouds/{name}/results")) and not yes:
        found = (
            f"Only the bucket of {name} has the outputs or logs of {', '.join(jobs[:3])}{', ...' * (len(jobs) > 3)}."
        )
        if not sys.stdin.isatty():
            raise UsageError(f"{found} Fetch them with `monkey output`, then add --yes to delete them.")
        delete = click.confirm(f"{found} Delete them with it?", err=True)
    try:
        said = client().post(f"clouds/{name}/take-down", results=delete)
    except MonkeyError as error:
        raise MonkeyError(
            f"{error}\n{name} is still in providers.yml. Try again, or add --keep to leave the rest."
        ) from None
    for line in said:
        note(line)
