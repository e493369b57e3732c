"""`monkey ray`."""

import click

from monkey.cli.common import client, job_argument, json_option, note, print_json, print_lines
from monkey.cli.look.relay import reached


@click.command()
@job_argument
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help="Listen on this port.  [default: any that is free]"
)
@click.option("--stop", is_flag=True, help="Close the tunnel now.")
@json_option
def ray(job: str, port: int | None, stop: bool, as_json: bool) -> None:
    """Tunnel to a running Ray job's dashboard.

    Prints a link on this machine's loopback address and the token that the page asks for, and returns. The tunnel
    closes when the attempt ends. For a core on another machine, this relays the page until Ctrl-C.
    """
    if stop:
        if port:
            raise click.UsageError("--stop takes no --port.")
        client().post("ray/stop", job=job)
        print_json({"url": None}) if as_json else note("The tunnel is closed.")
        return
    connection = client()
    job = connection.get("job", job=job)["id"]  # letters may come to mean a newer job
    opened = connection.post("ray", job=job, port=None if connection.far else port)
    with reached(connection, opened["port"], port, "ray", job=job) as port:
        url = f"http://127.0.0.1:{port}"
        print_json({"url": url, **opened, "port": port}) if as_json else print_lines([url, f"token: {opened['token']}"])
