"""A Ray driver that a test can hold still, and ways to look at its cluster."""

import json
import re

from tests.harness import until

SLOWLY = {"timeout": 300}

# Puts an actor on each node, tells what it found, and holds the cluster until the file `go` is beside it.
DRIVER = """
import json, os, signal, sys, time
import ray
import beside

ray.init(logging_level="error")

@ray.remote(num_cpus=1)
class Witness:
    def tell(self):
        return beside.place()

actors = [Witness.remote() for _ in ray.nodes()]
ask = lambda: sorted(ray.get([actor.tell.remote() for actor in actors]))

def save(*_):
    time.sleep(3)  # in which a cluster that had been warned too would go
    with open("saved/last", "w") as file:
        json.dump(ask(), file)
    sys.exit(0)

signal.signal(signal.SIGTERM, save)
found = {"places": ask(), "offers": [node["Resources"] for node in ray.nodes()], "env": dict(os.environ)}
print("found", json.dumps(found), flush=True)
while not (os.path.exists("go") or os.path.exists("saved/last")):
    time.sleep(0.1)
print("still", json.dumps(ask()))
"""
BESIDE = """
import os, socket

def place():
    return [int(os.environ["MONKEY_NODE_RANK"]), socket.gethostname()]
"""


def with_driver(monkey):
    monkey.write("job.yml", "engine: ray\ngrace: 2m\n")
    monkey.write("code/driver.py", DRIVER)
    monkey.write("code/beside.py", BESIDE)
    return monkey


def start(monkey, *options):
    return monkey.submit(*options, "python3", "code/driver.py")


def found_by(monkey, job):
    def lines():
        info = monkey.info(job)
        assert info["state"] != "failed", f"{info['reason']}\n{monkey('logs', job).stdout}"
        return re.findall(r"found (\{.*)\n", monkey.log(job))

    return json.loads(until(lines, "the driver's report", explain=lambda: monkey.log(job), **SLOWLY)[0])


def finish(monkey, job):
    monkey("ssh", job, "touch", "go")
    monkey.until_state(job, "succeeded", **SLOWLY)


def fetch(monkey, url, token=None):
    """The status and the body, as the laptop gets them; no status if nothing listens."""
    code = f"""
        import json, urllib.error, urllib.request
        request = urllib.request.Request({url!r}, headers={ ({"Authorization": f"Bearer {token}"} if token else {})!r})
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({{}})).open(request, timeout=100)
        except urllib.error.HTTPError as error:
            answer = error
        except OSError as error:
            print(json.dumps([None, str(error)]))
            raise SystemExit
        print(json.dumps([answer.status, answer.read().decode()]))
    """
    return json.loads(monkey.python(code))


def check_tunnel(monkey, job, nodes):
    tunnel = monkey.json("ray", job)
    status, body = fetch(monkey, f"{tunnel['url']}/api/v0/nodes", tunnel["token"])
    assert status == 200, body
    assert [node["state"] for node in json.loads(body)["data"]["result"]["result"]] == ["ALIVE"] * nodes
    assert fetch(monkey, f"{tunnel['url']}/api/v0/nodes")[0] == 401
    return tunnel


def traces(host):
    """Of Ray, among the host's processes and temporary files."""
    seen = host.run("ps -eww -o args; ls /tmp").stdout
    return "\n".join(re.findall(r".*(?:\bray\b|raylet|gcs_server).*", seen))
