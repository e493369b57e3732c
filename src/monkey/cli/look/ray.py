"""`monkey ray`."""

import click

from monkey.cli.common import client, job_argument, json_option, note, print_json, print_lines


@click.command()
@job_argument
@click.option(
    "--port", type=click.IntRange(1, 65535), metavar="N", help="Listen on this port.  [default: any that is free]"
)
@click.option("--stop", is_flag=True, help="Close the tunnel now.")
@json_option
def ray(job: str, port: int | None, stop: bool, as_json: bool) -> None:
    """Tunnel to a running Ray job's dashboard.

    Prints a link on this machine's loopback address and the token that the page asks for, and returns. It is a
    `forward --detach` of the dashboard's port, and closes when the job ends. Each attempt has a new token.
    """
    from monkey.client.connection.streams import open_stream
    from monkey.client.ports import background
    from monkey.client.ports.forward import RAY, Mapping
    from monkey.common.errors import UsageError

    if stop and port:
        raise click.UsageError("--stop takes no --port.")
    connection = client()
    found = connection.get("job", job=job)
    mapping = Mapping(found["id"], RAY, port or 0)  # letters may come to mean a newer job
    if stop:
        background.stop(connection, mapping)
        print_json({"url": None}) if as_json else note("The tunnel is closed.")
        return
    if found["engine"] != "ray":
        raise UsageError(f"{mapping.job} is not a Ray job. `engine: ray` in job.yml makes one.")
    with open_stream(connection, mapping.job, "ray", bulk=True) as dashboard:
        token = dashboard.answer["token"]
    mapping = background.start(connection, mapping)
    if as_json:
        print_json({"url": mapping.url, "port": mapping.local, "token": token})
    else:
        print_lines([mapping.url, f"token: {token}"])
