import subprocess
import sys

import pytest

from monkey.common.errors import UsageError
from monkey.spec.job.config import Code, Data, JobFile, ProviderChoice, Resources, Run
from monkey.spec.job.job_file import load_job_file

EVERY_KEY = """\
name: mnist
project_name: 2024
run:
  env_type: pip
  env_file: ./requirements.txt
  image: null
  env: {WANDB_MODE: offline}
  secrets: [HF_TOKEN]
  setup: [make]
  before: module load cuda
install: [pip, cuda10.1]
code: {path: ., ignore: [data, "*.pyc"]}
persist: [./output/, output]
data:
  - {name: mnist, path: data, type: copy, compression: gztar}
  - {path: imagenet, type: mount, source: {lab: /data/in1k, hpc: ~/in1k}}
  - {path: weights.pt, source: "s3://bucket/key"}
resources: {cpus: 0.5, memory: 16G, gpus: "a100:2", nodes: 2}
timeout: 12h
retries: 1
max_interruptions: 5
checkpoint_every: 2m
grace: 0s
providers:
  - local
  - {name: aws, machine_type: t3.medium, disk_size: 10, spot: yes, spot_price: 0.04}
  - {name: hpc, time: "1-02:00:00", sbatch: {account: 0123, exclusive: true}}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "job.yml").write_text(text)
        return load_job_file("job.yml")

    return load


def test_every_key(load):
    aws = {"machine_type": "t3.medium", "disk_size": 10 * 2**30, "spot": True, "spot_price": 0.04}
    assert load(EVERY_KEY) == JobFile(
        name="mnist",
        project_name="2024",
        run=Run(
            "pip", "requirements.txt", None, {"WANDB_MODE": "offline"}, ("HF_TOKEN",), ("make",), ("module load cuda",)
        ),
        install=("pip", "cuda10.1"),
        code=(Code(".", ("data", "*.pyc")),),
        persist=("output",),
        data=(
            Data("data", name="mnist"),
            Data("imagenet", "mount", {"lab": "/data/in1k", "hpc": "~/in1k"}),
            Data("weights.pt", source="s3://bucket/key"),
        ),
        resources=Resources(0.5, 2**34, 2, "a100", 2),
        unstated=(),
        timeout=43200,
        retries=1,
        max_interruptions=5,
        checkpoint_every=120,
        grace=0,
        providers=(
            ProviderChoice("local"),
            ProviderChoice("aws", aws),
            ProviderChoice("hpc", {"time": 93600, "sbatch": {"account": "0123", "exclusive": True}}),
        ),
    )


@pytest.mark.parametrize(
    "text",
    [
        "",
        "---\nname:\nrun:\ncode:\ndata:\npersist:\nresources:\ntimeout:\nproviders:\n",
        "install: []\ndata: []\ncode: []\npersist:\n  -\nresources: {cpus: }\n",
        "run: {env_type: , image: None, env: }\ndata: {}\n",
        "data:\n  - name:\n    path:\n    compression:\n",
        "x-shared: &shared {cpus: 2}\n",
    ],
)
def test_empty_values_are_not_given(load, text):
    assert load(text) == JobFile()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("data: {name: mnist}", JobFile(data=(Data("mnist", name="mnist"),))),
        ("data: data/", JobFile(data=(Data("data"),))),
        ("persist: output", JobFile(persist=("output",))),
        ("code: [src/, {path: a.py, ignore: b}]", JobFile(code=(Code("src"), Code("a.py", ("b",))))),
        ("run: {env_type: None}", JobFile(run=Run(env_type="none"))),
        ("resources: {timeout: 1m}", JobFile(timeout=60)),
        ("resources:\n  gpus: a100:2", JobFile(resources=Resources(gpus=2, gpu_type="a100"), unstated=("cpus",))),
        ("providers:\n- name: far\n  spot_price:\n", JobFile(providers=(ProviderChoice("far"),))),
    ],
)
def test_short_forms(load, text, expected):
    assert load(text) == expected


@pytest.mark.parametrize("typed", ["012", "1.10", "yes", "true", "1e-3", "null", "2024-01-02", "1_000", "=", ""])
def test_variables_stay_as_typed(load, typed):
    assert load(f"run:\n  env:\n    A: {typed}\n").run.env == {"A": typed}


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("name: a\npersits:\n", 2, "unknown key `persits` in the file; did you mean `persist`?"),
        ("run:\n  env-type: pip", 2, "did you mean `env_type`?"),
        ("run:\n  env_type: pipp", 2, "did you mean `pip`?"),
        ("run: python train.py", 1, "must hold `key: value` pairs"),
        ("run:\n  env:\n    A-B: 1", 3, "not a variable name"),
        ("run:\n  env:\n    A: [1]", 3, "put it in quotes"),
        ("run:\n  setup:\n    - ls\n    - echo a: b", 4, "put it in quotes"),
        ("install: [dokcer]", 1, "did you mean `docker`?"),
        ("- name: a", 1, "must hold `key: value` pairs"),
        ("resources:\n  memory: 16", 2, "with a unit"),
        ("resources:\n  memory: 99999999999T", 2, "too large"),
        ("resources:\n  cpus: 0", 2, "more than 0"),
        ("resources:\n  cpus: .nan", 2, "plain number"),
        ("resources:\n  gpus: a100", 2, "a100:2"),
        ("resources: {timeout: 1h}\ntimeout: 2h", 2, "keep one"),
        ("retries: -1", 1, "whole number"),
        ("persist:\n  - out\n  - /tmp/out", 3, "inside the project"),
        ("persist: .", 1, "whole project"),
        ("code: {path: ../lib}", 1, "make a link"),
        ("data:\n  - a\n  - a/b", 3, "overlaps data path 'a'"),
        ("data:\n  - out/a\npersist: out", 2, "overlaps persist path 'out'"),
        ("data: {source: /a}", 1, "no `path`"),
        ("data: {path: a, type: mount}", 1, "needs a `source`"),
        ("data: {path: a, type: mount, source: {lab: b}}", 1, "start it with / or ~"),
        ("data: {path: a, source: {lab: /b}}", 1, "add `type: mount`"),
        ("providers:\n  - {spot: true}", 2, "no `name`"),
        ("providers:\n  - {name: aws, spot_prise: 1}", 2, "did you mean `spot_price`?"),
        ("providers:\n  - {name: hpc, time: 240}", 2, "needs a unit"),
    ],
)
def test_mistakes(load, text, line, message):
    with pytest.raises(UsageError) as caught:
        load(text)
    assert str(caught.value).startswith(f"job.yml:{line}: ")
    assert message in str(caught.value)


def test_a_secret_written_with_its_value_is_not_printed(load):
    with pytest.raises(UsageError, match="cannot hold `=`") as caught:
        load("run: {secrets: [TOKEN=hunter2]}")
    assert "hunter2" not in str(caught.value)


def test_reading_imports_nothing_slow(tmp_path):
    (tmp_path / "job.yml").write_text(EVERY_KEY)
    script = "import sys, monkey.spec.job.job_file as j; j.load_job_file('job.yml'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert not {"difflib", "pydantic"} & set(modules)
