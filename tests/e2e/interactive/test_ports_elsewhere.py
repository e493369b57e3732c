"""Ports on each kind of provider, and a real JupyterLab on a Slurm compute node."""

import asyncio
import json
import os
import re
import uuid

import aiohttp
import pytest

from tests.e2e.clusters import slurm_and_monkey
from tests.e2e.ports import SERVER, exchange, forward, start_server, until_served
from tests.e2e.providers import test_contract as places
from tests.harness import until
from tests.lab import require
from tests.lab.paths import CACHE

pytestmark = [pytest.mark.soak, pytest.mark.timeout(600)]


@pytest.mark.parametrize(
    "kind", ["example_cloud", "aws", "gcp", "slurm_on_netfs", "kubernetes", "kubernetes_with_no_volume"]
)
def test_a_port_is_forwarded(kind, tmp_path):
    with getattr(places, kind)(tmp_path) as place:
        monkey = place.monkey
        monkey.set_providers(place.settings)
        job, port = start_server(monkey)
        process, local = forward(monkey, job, f"0:{port}")
        data = os.urandom(6 << 20)
        assert exchange(monkey, local, data).partition(b"\n")[2] == data + b"bye"
        monkey("cancel", job)
        assert process.wait() == 0


def test_each_node_of_a_slurm_gang_is_reached_and_no_step_is_left(tmp_path):
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        monkey.write("server.py", SERVER)
        job = monkey.submit("--nodes", 2, "python3", "server.py", 7000)
        ports = [forward(monkey, job, "0:7000", "--wait", "--rank", rank)[1] for rank in (0, 1)]
        assert {until_served(monkey, port) for port in ports} == {"n1 1", "n2 1"}
        assert lab.login.run("squeue --steps").stdout.count("monkey-r") == 2
        monkey("cancel", job)
        until(lambda: not lab.login.run("squeue --noheader").stdout, "the allocation to end")
        until(lambda: lab.login.run("pgrep -x srun", check=False).returncode, "srun to end")


def test_a_notebooks_kernel_runs_on_a_compute_node_and_outlasts_a_reconnection(tmp_path):
    require("jupyter")
    with slurm_and_monkey(tmp_path) as (lab, monkey):
        for node in lab.nodes.values():
            node.mount(CACHE / "jupyter", "/opt/jupyter", readonly=True)
            node.boot()
        found = {
            "PYTHONPATH": "/opt/jupyter",
            "JUPYTER_PATH": "/opt/jupyter/share/jupyter",
            "JUPYTERLAB_DIR": "/opt/jupyter/share/jupyter/lab",
        }
        monkey.write("job.yml", json.dumps({"run": {"env": found}}))
        job = monkey.submit("--gpus", 1, "--port", 8888, "python3 -m jupyterlab --no-browser --port 8888")
        link = until(lambda: re.search(r"(http://127.0.0.1:8888)/lab\?token=(\w+)", monkey.log(job)), timeout=300)

        def ask(work, *arguments):
            async def run():
                async with aiohttp.ClientSession(link[1], headers={"Authorization": f"token {link[2]}"}) as session:
                    return await work(session, *arguments)

            return lab.box.call(lambda: asyncio.run(run()))

        until(lambda: b"HTTP/1.1 200" in (exchange(monkey, 8888, b"GET /api HTTP/1.0\r\n\r\n") or b""), "Jupyter")
        kernel = ask(_open_lab)
        code = "import os, socket; kept = 6 * 7; print(socket.gethostname(), os.environ['CUDA_VISIBLE_DEVICES'])"
        assert re.fullmatch(r"n[12] \S+\n", ask(_execute, kernel, code))
        monkey.kill_core()
        assert ask(_execute, kernel, "print(kept, file=open('answer', 'w'), flush=True); print(kept)") == "42\n"
        ask(_shut_down)
        monkey.until_state(job, "succeeded")
        assert (monkey.output(job) / "answer").read_text() == "42\n"


async def _open_lab(session):
    """As a browser would. Returns a new kernel's id."""
    page = await (await session.get("/lab")).text()
    assert "<title>JupyterLab</title>" in page
    assert (await session.get(re.search(r'src="(/static/lab/main[^"]+)"', page)[1])).status == 200
    return (await (await session.post("/api/kernels")).json())["id"]


async def _execute(session, kernel, code):
    """What it prints."""
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "test", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "content": {"code": code, "silent": False}}
    printed = ""
    async with session.ws_connect(f"/api/kernels/{kernel}/channels") as channels:
        await channels.send_json({**request, "channel": "shell"})
        while True:
            message = await channels.receive_json()
            if message["parent_header"].get("msg_id") == header["msg_id"]:
                assert message["msg_type"] != "error", message["content"]
                printed += message["content"].get("text", "")
                if message["content"].get("execution_state") == "idle":
                    return printed


async def _shut_down(session):
    assert (await session.post("/api/shutdown")).status == 200
