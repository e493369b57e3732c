import pytest

from monkey.agent.storage.listing import list_folder
from monkey.client.submit import frameworks


def find(folder, files, command=("python", "train.py"), image=""):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
    return next(frameworks.find(str(folder), ".", list_folder(str(folder)), list(command), None, image), None)


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"train.py": "import os, torch.nn as nn"}, "PyTorch"),
        ({"train.py": "\ufefffrom jax import numpy\r\n"}, "JAX"),
        ({"train.py": "import lib", "src/lib/model.py": "def f():\n    import tensorflow as tf"}, "TensorFlow"),
        ({"train.py": "import os\r\nimport keras\r\n"}, "Keras"),
        ({"requirements.txt": "numpy\r\ntorch>=2.1\r\n"}, "PyTorch"),
        ({"requirements-gpu.txt": "cupy-cuda12x\n"}, "CUDA"),
        ({"pyproject.toml": '[project]\ndependencies = ["rich", "jax[cuda12]"]'}, "JAX"),
        ({"environment.yml": "dependencies:\n  - pytorch::pytorch=2.3"}, "PyTorch"),
        ({"Dockerfile": "FROM nvidia/cuda:12.4.0-base"}, "CUDA"),
        ({"train.py": "import numpy  # not torch\nfrom sklearn import torch\n# import torch"}, None),
        ({"train.py": "import torchlight\nfrom .transformers import Scaler"}, None),
        ({"pyproject.toml": '[project]\ndescription = "accelerate your tests"', "requirements.txt": "# torch"}, None),
        ({"train.py": "try: import torch\nexcept ImportError: pass"}, "PyTorch"),
        ({"train.py": "if fast: from jax import numpy"}, "JAX"),
        ({"train.py": "# later: import torch"}, None),
        ({"train.py": "import os\n" + "x = 1\n" * 5000 + "import torch"}, "PyTorch"),
        ({"lib.py": "# terms\n" * 2000 + "import torch"}, "PyTorch"),
    ],
)
def test_a_framework_is_found_in_imports_and_dependencies(tmp_path, files, found):
    assert find(tmp_path, files) == found


@pytest.mark.parametrize(
    ("name", "text", "pinned"),
    [
        ("requirements.txt", "torch==2.3.0+cpu\njax", {"PyTorch"}),
        ("requirements.txt", "torch\ntensorflow-cpu", {"TensorFlow"}),
        ("requirements.txt", "torch==2.3.0+cpu; sys_platform == 'win32'", set()),
        ("pyproject.toml", '[project]\ndependencies = ["jax[cpu]"]', {"JAX"}),
        ("pyproject.toml", '[project.optional-dependencies]\ncpu = ["jax[cpu]"]', set()),
    ],
)
def test_a_cpu_build_counts_for_its_own_framework_and_only_in_the_environments_file(tmp_path, name, text, pinned):
    (tmp_path / name).write_text(text)
    (tmp_path / "requirements-ci.txt").write_text("--index-url https://download.pytorch.org/whl/cpu\njax[cpu]")
    assert {
        each for each in ("PyTorch", "TensorFlow", "JAX") if frameworks.is_for_cpus(each, str(tmp_path), name)
    } == pinned


def test_the_command_and_the_image_count_too(tmp_path):
    assert find(tmp_path, {}, ["torchrun --nproc-per-node 2 x.py"]) == "PyTorch"
    assert find(tmp_path, {}, ["python", "-c", "import sys; import jax"]) == "JAX"
    assert find(tmp_path, {}, image="nvcr.io/nvidia/pytorch:24.01-py3") == "PyTorch"
    assert find(tmp_path, {}, image="python:3.12") is None


def test_the_script_is_read_however_many_other_files_there_are(tmp_path):
    files = {**{f"module_{n}.py": "" for n in range(150)}, "a/b/run.py": "import torch"}
    assert find(tmp_path, files, ["python", "a/b/run.py"]) == "PyTorch"
