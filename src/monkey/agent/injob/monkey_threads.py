"""Keeps the thread pools of a job's Python within its share of the machine, as other jobs come and go.

A pool that the script has sized itself is left alone.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    Pool = tuple[Callable[[], int], Callable[[int], object]]  # reads its size, and sets it

USERS_CHOICE = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
NEWS = ".news"
_LOOK_EVERY = 0.5
_LOOKS_FOR_CRASHES = 120  # a runner that was killed announces nothing
_BLAS_NAMES = [f"{prefix}openblas_%s_num_threads{suffix}" for prefix in ("", "scipy_") for suffix in ("", "64_")]
_FUNCTIONS = [
    ("omp_get_max_threads", "omp_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
    *((name % "get", name % "set") for name in _BLAS_NAMES),
]
_LIBRARIES = ("libgomp", "libomp", "libiomp", "libmkl_rt", "libopenblas", "libscipy_openblas")


def share(own: float, offered: float, jobs: float, reserved: float, cores: float) -> int:
    """The threads for the CPUs that a job reserved, and for an equal part of those that no job did."""
    cpus = own + max(0, offered - reserved) / max(1, jobs)
    return max(1, int(cpus * min(1, cores / offered) + 1e-6))


def install() -> "dict[str, Callable[[Any], None]]":
    """Returns what to do as some modules are imported.

    Launchers size their workers' pools only if OMP_NUM_THREADS is not set, so Monkey's must not reach those.
    """
    env = os.environ
    is_ours = env.get("OMP_NUM_THREADS") == env.get("MONKEY_THREADS")
    if "RAY_RAYLET_PID" in env:
        if is_ours:
            env.pop("OMP_NUM_THREADS", None)
    elif "TORCHELASTIC_RUN_ID" in env and env.get("LOCAL_WORLD_SIZE", "1") != "1":
        if is_ours:
            env["OMP_NUM_THREADS"] = "1"
    elif "MONKEY_CPU_SHARE" in env:
        controller = _ShareWatcher(env["MONKEY_CPU_SHARE"])
        return {"numpy": controller.start, "torch": controller.start_with_torch}
    return {}


def _are_ours() -> bool:
    ours = {"OMP_NUM_THREADS": os.environ.get("MONKEY_THREADS")}
    return all(os.environ.get(name) == ours.get(name) for name in USERS_CHOICE)


class _ShareWatcher:
    """Follows the share, once a library with a pool is imported."""

    def __init__(self, settings: str) -> None:
        *numbers, self.folder = settings.split(" ", 4)
        self.at_first, self.own, self.offered, self.cores = map(float, numbers)
        self.wanted = self.at_first
        self.is_started = self.has_torch = self.has_script_sized_torch = False
        self.sizes: dict[str, tuple[int, int]] = {}  # of each pool: at first, and as it was last left

    def start(self, _: object = None) -> None:
        if not self.is_started:
            import _thread

            self.is_started = True
            _thread.start_new_thread(self._follow, ())

    def start_with_torch(self, torch: "Any") -> None:
        """The size alone would not tell that a script asked for the one thread which it had already."""
        import functools

        usual = torch.set_num_threads

        @functools.wraps(usual)
        def set_num_threads(count: int) -> None:
            self.has_script_sized_torch = True
            usual(count)

        torch.set_num_threads, self.has_torch = set_num_threads, True
        self.start()

    def _follow(self) -> None:
        seen, call = (self.at_first, 0), None
        try:
            for reserved in _watch(self.folder):
                self.wanted = share(self.own, self.offered, len(reserved), sum(reserved), self.cores)
                imports = len(sys.modules) + self.has_torch  # each may bring a new pool
                now = (self.wanted, imports * (self.wanted != self.at_first))
                if now != seen:
                    seen, call = now, call or _in_main_thread(self._resize)
                    call()
        except Exception:  # the job goes on as it would in a terminal
            pass

    def _resize(self) -> None:
        torch = sys.modules.get("torch")
        if not _are_ours() or (torch and not self.has_torch and getattr(torch.__spec__, "_initializing", False)):
            return
        usual = (self.at_first,) if "MONKEY_THREADS" in os.environ else (self.at_first, _logical_cpus())
        pools = _pools(torch)
        if self.has_script_sized_torch:  # which sizes OpenMP and MKL too
            pools = {name: pool for name, pool in pools.items() if "openblas_" in name}
        sizes = {name: get() for name, (get, _) in pools.items()}  # all first, since PyTorch's is also OpenMP's
        for name, size in sizes.items():
            first, left = self.sizes.get(name, (size, size if size in usual else 0))
            if size == left:
                may_grow = name == "torch" or "threadpoolctl" not in sys.modules  # whose limits can't be seen
                left = int(self.wanted) if may_grow else min(first, int(self.wanted))
                left = first if self.wanted == self.at_first else left
                pools[name][1](left)
            else:
                left = 0
            self.sizes[name] = (first, left)


def _watch(folder: str) -> "Iterator[list[float]]":
    """The reservations, again and again. The folder may be on a network, so no path is used while none changes."""
    import time

    with open(f"{folder}/{NEWS}", "rb", buffering=0) as news:
        while True:
            last, reserved = os.pread(news.fileno(), 8, 0), _reservations(folder)
            for _ in range(_LOOKS_FOR_CRASHES):
                yield reserved
                time.sleep(_LOOK_EVERY)
                if os.pread(news.fileno(), 8, 0) != last:
                    break


def _logical_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _reservations(folder: str) -> "list[float]":
    """The CPUs of each job on this host. A file that no runner holds was left by a crash."""
    import fcntl

    found = []
    for name in os.listdir(folder):
        try:
            if not name.startswith("."):
                with open(f"{folder}/{name}", "rb", buffering=0) as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(f"{folder}/{name}")
        except BlockingIOError:
            found.append(float(name.partition("_")[0]))
        except OSError:
            pass
    return found


def _in_main_thread(function: "Callable[[], None]") -> "Callable[[], object]":
    """OpenMP keeps a size for each thread, so the main one must set its own. It does so between two statements."""
    import contextlib
    import ctypes

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def callback(_: object) -> int:
        with contextlib.suppress(Exception):
            function()
        return 0

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))  # it may still be called as Python ends
    return lambda: ctypes.pythonapi.Py_AddPendingCall(callback, None)


def _pools(torch: "Any") -> "dict[str, Pool]":
    import ctypes

    found: dict[str, Pool] = {}
    if os.path.exists("/proc/self/maps"):
        with open("/proc/self/maps", errors="surrogateescape") as maps:
            paths = {line.rstrip("\n").split(None, 5)[-1] for line in maps}
        for path in paths:
            if os.path.basename(path).startswith(_LIBRARIES) and os.path.exists(path):
                library = ctypes.CDLL(path)
                for getter, setter in _FUNCTIONS:
                    if hasattr(library, getter):
                        found[f"{path} {getter}"] = (getattr(library, getter), getattr(library, setter))
    if torch:  # last, so that its size stands
        found["torch"] = (torch.get_num_threads, torch._C.set_num_threads)
    return found
