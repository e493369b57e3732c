"""Whether a project uses a GPU framework, told from its command, its lists of dependencies and its imports."""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from monkey.agent.storage.listing import Listing

# By the name that is imported. A package's name has a dash for each underscore.
_FRAMEWORKS = {
    "PyTorch": "torch pytorch torchvision torchaudio torchrun torch_geometric lightning pytorch_lightning transformers "
    "accelerate deepspeed diffusers sentence_transformers timm fastai ultralytics stable_baselines3 vllm",
    "TensorFlow": "tensorflow tensorflow_gpu tf_nightly",
    "Keras": "keras",
    "JAX": "jax flax",
    "CUDA": "cuda cupy cudf cuml pycuda triton mxnet paddle paddlepaddle_gpu onnxruntime_gpu",
}
_BY_NAME = {name: framework for framework, names in _FRAMEWORKS.items() for name in names.split()}
_LAUNCHERS = ("torchrun", "accelerate", "deepspeed", "vllm")
_LISTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "environment.yml", "environment.yaml", "Dockerfile")
# What pins a framework's build for CPUs, and what shows that one for GPUs is there too.
_BUILDS = {
    "PyTorch": (
        ("+cpu", "/whl/cpu", "cpuonly", "pytorch-cpu"),
        ("+cu", "/whl/cu", "pytorch-cuda", "marker", "extra ="),
    ),
    "TensorFlow": (("tensorflow-cpu", "tensorflow_cpu"), ("and-cuda", "tensorflow-gpu")),
    "Keras": (("tensorflow-cpu", "tensorflow_cpu", "jax[cpu]"), ("cuda", "tensorflow-gpu")),
    "JAX": (("jax[cpu]",), ("jax[cuda", "jax-cuda")),
}
_OPTIONAL_TABLES = ("optional", "group", "extras", "feature", "envs")
_MOST_FILES, _HEAD, _MOST_BYTES = 100, 8192, 1 << 20  # every submit waits for this


def find(root: str, workdir: str, code: Listing, command: list[str], env_file: str | None, image: str) -> Iterator[str]:
    """The frameworks' names, some more than once. Files are read only as more are asked for."""
    words = " ".join(command).replace("'", " ").replace('"', " ").split()
    if any(os.path.basename(word) in _LAUNCHERS for word in words):
        yield "PyTorch"
    yield from _imported("\n".join(command).replace("'", "\n").replace('"', "\n"))
    lists = {name for name in code if name in _LISTS or (name.startswith("requirements") and name.endswith(".txt"))}
    texts = [_read(os.path.join(root, name), 4 * _HEAD) for name in sorted({*lists, *filter(None, [env_file])})]
    if listed := "\n".join(line.partition("#")[0] for text in [image, *texts] for line in text.lower().splitlines()):
        yield from _listed(listed)
    modules = [f"{word.replace('.', '/')}.py" for before, word in pairwise(words) if before == "-m"]
    for script in [*(word for word in words if word.endswith((".py", ".ipynb"))), *modules]:
        yield from _imported(_read(os.path.join(root, workdir, script), _MOST_BYTES))
    for path in _python_files(code):
        source = _read(path := os.path.join(root, path), _HEAD)
        is_preamble = len(source) > _HEAD // 2 and "import " not in source
        yield from _imported(_read(path, 8 * _HEAD) if is_preamble else source)


def is_for_cpus(framework: str, root: str, env_file: str | None) -> bool:
    """Whether the environment's file pins its build for CPUs, on every platform and with no extra chosen."""
    if not env_file or framework not in _BUILDS:
        return False
    path = os.path.join(root, env_file)
    if path.endswith("uv.lock"):  # which also holds every extra
        path = os.path.join(os.path.dirname(path), "pyproject.toml")
    lines = [line.partition("#")[0].strip() for line in _read(path, 4 * _HEAD).lower().splitlines()]
    (for_cpus, for_gpus), is_optional, is_pinned = _BUILDS[framework], False, False
    for line in lines:
        if line.startswith("["):
            is_optional = any(word in line for word in _OPTIONAL_TABLES)
        elif not is_optional:
            if any(mark in line for mark in for_gpus):
                return False
            is_pinned = is_pinned or (any(mark in line for mark in for_cpus) and "platform" not in line)
    return is_pinned


def _listed(text: str) -> Iterator[str]:
    """A name counts where an entry starts, or in an image's path, and not in the middle of a sentence."""
    names = re.findall(r"""(?:^[\s-]*|["'/]|::|from\s+|install\s+)([a-z][\w-]*)(?=\s*(?:$|[^\w\s]))""", text, re.M)
    plain = (name.replace("-", "_").partition("_cu")[0] for name in names)
    return filter(None, map(_BY_NAME.get, plain))


def _imported(source: str) -> Iterator[str]:
    """It looks only at the lines around each `import`, since a pass over all lines takes ten times as long."""
    for before, after in pairwise(source.split("import ")):
        line = before[before.rfind("\n") + 1 :]
        start = line.rpartition(";")[2].rpartition(":")[2].strip(' \t"').split()
        if (start and start[0] != "from") or "#" in line:
            continue
        names = start[1:] or after.partition("\n")[0].partition("#")[0].partition(";")[0].replace("\\n", " ").split(",")
        for name in names:
            if found := _BY_NAME.get(name.strip().partition(" ")[0].partition(".")[0]):
                yield found


def _python_files(code: Listing) -> Iterator[str]:
    """Those nearest to the root."""
    folders, left = deque([("", code)]), _MOST_FILES
    while folders:
        prefix, listing = folders.popleft()
        for name, entry in listing.items():
            if isinstance(entry, dict):
                folders.append((f"{prefix}{name}/", entry))
            elif name.endswith(".py"):
                yield prefix + name
                if not (left := left - 1):
                    return


def _read(path: str, most: int) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:  # it may be a FIFO
            return (file.read(most) or b"").decode(errors="replace").removeprefix("\ufeff")
    except OSError:
        return ""
