import pytest

from monkey.agent.metrics.params.secrecy import is_secret
from monkey.agent.metrics.params.simple_yaml import flat_values
from monkey.spec.job.params import command_params, merged
from tests.unit.agent.metrics.reading import Job

CONFIG = """\
model:
  _target_: nets.Small
  lr: 1.0e-05
  sizes:
  - 64
  - 32
  layers:
  - kind: conv
    width: 3
  - kind: pool
  betas: !!python/tuple
  - 0.9
  - 0.99
  head: !!python/object:nets.Head
    inner: 3
note: 'it''s: long
  and folded'
flags: [1, a]
empty:
version: '3'
fast: true  # a comment
out: ${hydra:runtime.output_dir}/x
"""


def test_the_yaml_that_libraries_write():
    assert flat_values(CONFIG) == {
        "model._target_": "nets.Small",
        "model.lr": 1e-5,
        "model.sizes": [64, 32],
        "model.betas": [0.9, 0.99],
        "model.layers.0.kind": "conv",
        "model.layers.0.width": 3,
        "model.layers.1.kind": "pool",
        "note": "it's: long and folded",
        "flags": [1, "a"],
        "empty": None,
        "version": "3",
        "fast": True,
        "out": "${hydra:runtime.output_dir}/x",
    }


def test_defaults_show_once_and_keys_never(tmp_path):
    job = Job(tmp_path, {"old/.hydra/config.yaml": "stale: 1\n"}).print("mixup: 0.25\n")
    job.write("o/.hydra/config.yaml", "\ufeffmodel:\r\n  lr: 0.1\r\nmixup: 0.25\r\nlogin: ${oc.env:API_KEY,abc}\r\n")
    job.look().look().write("v/hparams.yaml", "lr: 0.1\ndepth: 3\napi_key: abcd\n").write("w/hparams.yaml", "a: 'b")
    job.call('{"_params": {"hf_token": "abcd", "depth": 4}}\n').end()
    assert (job.params, job.metrics) == ({"model.lr": 0.1, "mixup": 0.25, "depth": 4}, {})
    assert "`w/hparams.yaml` is half-written or malformed" in job.notes


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        *((name, "abc", True) for name in ("db.password", "apiKey", "wandb.key", "hub_token", "AWS_SECRET_ACCESS_KEY")),
        *(("x", value, True) for value in ("hf_" + "a" * 30, "0a" * 20, "postgres://me:pw@db/x", "https://a/b?sig=1")),
        ("args", ["--login", "sk-" + "a" * 20], True),
        *(
            (name, "abc", True)
            for name in ("api_keys", "api_key_2", "OPENAIKEY", "hftoken", "db_pass", "access_key_id")
        ),
        *(("x", value, True) for value in ("WANDB_API_KEY=abc", "-v --api-key abc", "Name=a;AccountKey=Zm9v==;")),
        *((name, "abc", False) for name in ("monkey", "first_pass", "special_tokens", "wandb.keys_to_log", "token_id")),
        ("x", "lr=0.1 --sort-key loss max_tokens=5", False),
        ("greeting", "hello known-value", True),
        *((name, "loss", False) for name in ("sort_key", "pad_token", "tokenizer", "monitor", "key")),
        *(("max_tokens", 512, False), ("use_auth_token", True, False), ("revision", "0a" * 20, False)),
        *(
            ("model", value, False)
            for value in ("meta-llama/Llama-3.1-8B-Instruct", "ssh://git@host/a", "task-classification-2")
        ),
    ],
)
def test_what_looks_like_a_key(name, value, expected):
    assert is_secret(name, value, ["known-value"]) == expected


def test_a_typed_parameter_keeps_its_form_and_a_declared_one_its_latest_value():
    typed = command_params(["t.py", "--learning-rate", "1e-3", "--api-key", "abcd"])
    assert merged(merged(typed, {"learning_rate": 0.001, "depth": 2}), {"depth": 3}) == {
        "learning-rate": "1e-3",
        "depth": 3,
    }
