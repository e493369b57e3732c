"""A real Prometheus in a lab's box, and a Grafana dashboard's questions to it."""

import contextlib
import math
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from tests.harness import until
from tests.web.visitor import Site

SHIPPED = Path(__file__).parents[2] / "examples/monitoring"


@contextlib.contextmanager
def prometheus(lab, config, folder):
    """Yields a function from a query to its finite values."""
    (folder / "prometheus.yml").write_text(config)
    inside = ["nsenter", f"--target={lab.box.namespaces.pid}", "--net"]
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:9090"]
    with subprocess.Popen([*inside, "prometheus", *options, "--log.level=warn"], cwd=folder) as process:
        server = Site(lab, "http://127.0.0.1:9090/")

        def ask(query):
            reply = server.send("GET", f"/api/v1/query?{urlencode({'query': query})}").json()
            assert reply["status"] == "success", (query, reply)
            return [value for each in reply["data"]["result"] if math.isfinite(value := float(each["value"][1]))]

        try:
            until(lambda: server.is_up() and server.send("GET", "/-/ready").status == 200)
            yield ask
        finally:
            process.kill()


def until_answered(grafana, variables, ask):
    """Answers by each panel's title and legend, and by the name of each variable that is filled from a label."""
    queries = {
        (panel["title"], target["legendFormat"]): re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
        for panel in grafana["panels"]
        for target in panel["targets"]
    }
    for variable in grafana["templating"]["list"]:
        if listed := re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]):
            queries[variable["name"]] = f'{listed[1]}{{{listed[2]}!=""}}'
    answers = {}

    def unanswered():  # a scrape that takes longer than the interval leaves every series stale until the next
        answers.update({key: ask(query) for key, query in queries.items()})
        return [key for key, values in answers.items() if not values]

    until(lambda: not unanswered(), "an answer to each query", explain=unanswered)
    return answers
