"""Whether a project uses a GPU framework, told from its command, its lists of dependencies and its imports."""

import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

from monkey.agent.listing import Listing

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
_CPU_BUILDS = ("+cpu", "/whl/cpu", "cpuonly", "tensorflow-cpu", "jax[cpu]", "pytorch-cpu")
_MOST_FILES, _MOST_BYTES = 100, 8192  # every submit waits for this


def find(root: str, workdir: str, code: Listing, command: list[str], env_file: str | None, image: str) -> str | None:
    """The framework's name. A project that pins a build for CPUs has none."""
    lists = {name for name in code if name in _LISTS or (name.startswith("requirements") and name.endswith(".txt"))}
    texts = [_read(os.path.join(root, name), 4 * _MOST_BYTES) for name in sorted({*lists, *filter(None, [env_file])})]
    listed = "\n".join(line.partition("#")[0] for text in [image, *texts] for line in text.lower().splitlines())
    if any(build in listed for build in _CPU_BUILDS) and not ("cuda" in listed or "/whl/cu" in listed):
        return None
    words = " ".join(command).replace("'", " ").replace('"', " ").split()
    if any(os.path.basename(word) in _LAUNCHERS for word in words):
        return "PyTorch"
    if found := _imported("\n".join(command).replace("'", "\n").replace('"', "\n")) or (listed and _listed(listed)):
        return found
    scripts = [os.path.join(workdir, word) for word in words if word.endswith((".py", ".ipynb"))]
    sources = (_read(os.path.join(root, path)) for path in [*scripts, *_python_files(code)])
    return next(filter(None, map(_imported, sources)), None)


def _listed(text: str) -> str | None:
    """A name counts where an entry starts, or in an image's path, and not in the middle of a sentence."""
    names = re.findall(r"""(?:^[\s-]*|["'/]|::|from\s+|install\s+)([a-z][\w-]*)(?=\s*(?:$|[^\w\s]))""", text, re.M)
    plain = (name.replace("-", "_").partition("_cu")[0] for name in names)
    return next(filter(None, map(_BY_NAME.get, plain)), None)


def _imported(source: str) -> str | None:
    """It looks only at the lines around each `import`, since a pass over all lines takes ten times as long."""
    for before, after in pairwise(source.split("import ")):
        start = before[before.rfind("\n") + 1 :].rpartition(";")[2].strip(' \t"').split()
        if start and start[0] != "from":
            continue
        names = start[1:] or after.partition("\n")[0].partition("#")[0].replace("\\n", " ").split(",")
        for name in names:
            if found := _BY_NAME.get(name.strip().partition(" ")[0].partition(".")[0].rstrip(";")):
                return found
    return None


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


def _read(path: str, most: int = _MOST_BYTES) -> str:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:  # it may be a FIFO
            return (file.read(most) or b"").decode(errors="replace").removeprefix("\ufeff")
    except OSError:
        return ""
