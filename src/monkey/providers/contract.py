"""What the core asks of a provider, and what it hears back."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Protocol

from monkey.agent.site.facts import Meeting
from monkey.agent.site.order import Order, Private
from monkey.common.frozen import frozen
from monkey.common.home import Home
from monkey.providers.errors import NoRoom as NoRoom
from monkey.providers.errors import NotSent as NotSent
from monkey.providers.errors import Postponed as Postponed
from monkey.providers.errors import Trouble as Trouble
from monkey.providers.errors import Unreachable as Unreachable
from monkey.spec.providers.provider import ProviderSpec

if TYPE_CHECKING:
    from monkey.providers.transport.link import Link


@frozen()
class Capabilities:
    """What sets a provider apart from a plain list of machines. The core decides by these, and never by its type.

    A provider's class declares them in a static method, `capabilities(spec)`. The core also asks about providers that
    have left providers.yml, so the answer must follow from the settings alone. A class with no such method has none.
    """

    engine: str | None = None  # what places its jobs in place of the core, such as "slurm"
    chaining: bool = False  # the engine can hold a job until another has succeeded, and run a few trials at a time
    batch_scripts: bool = False  # the engine heeds `sbatch` options, and gives one command several nodes
    site_per_launch: bool = False  # each launch is an instance of its own, whose storage goes with it
    runs_on_core: bool = False  # jobs, or their preparation, run on the core's own machine
    builds_on_core: bool = False  # a job's Dockerfile is built on the core's own machine
    makes_machines: bool = False  # they cost money, and it has a `provisioner`


@frozen()
class Finding:
    """One line of `monkey provider check`."""

    check: str
    ok: bool
    detail: str
    remedy: str | None = None


@frozen()
class Gpu:
    index: int
    uuid: str = ""  # empty for one that providers.yml declares and nvidia-smi does not show
    name: str = ""
    memory: int = 0
    busy: bool = False  # held by someone else's process
    holder: str = ""  # which, as far as can be told


@frozen()
class Machine:
    name: str
    cpus: float = 0
    memory: int = 0
    gpus: tuple[Gpu, ...] = ()
    known: bool = True  # whether it has ever said what it has
    trouble: str | None = None  # why it takes no job now
    connecting: bool = False  # the first contact is moments away, and worth waiting for
    site: str = ""  # its own name for itself and its folder, which tells it from another at the same address
    facts: dict[str, Any] = field(default_factory=dict, compare=False)  # load, free disk, Python and the like
    engine: str | None = None  # it stands for a whole cluster, where this engine finds the room


class Presence(Enum):
    PRESENT = "present"  # a runner has claimed it, or an engine has it
    GONE = "gone"  # the site answered, and no runner has
    UNKNOWN = "unknown"  # no answer; it may well be running
    LOST = "lost"  # no answer, for so long that it is given up


@frozen()
class Ending:
    cause: str  # an `agent.order.Cause`
    at: float
    code: int | None = None
    detail: str | None = None
    ran_for: float | None = None
    culprit: str | None = None  # the member of its gang that failed first
    told: bool = False  # rank 0 heard of it from the member itself
    orphaned: bool = False  # rank 0 went without a word
    culprit_rank: int | None = None


@frozen()
class MemberReport:
    attempt: int
    rank: int = 0
    host: str = ""
    began_at: float | None = None  # None: it has not taken the attempt on
    started_at: float | None = None  # of the command
    stage: str | None = None
    ending: Ending | None = None
    done: bool = False  # no process is left, and its outputs are in the site's store
    output: str | None = None
    output_size: int = 0
    uncollected: str | None = None
    remark: str | None = None  # on processes that its command left running
    checkpointed: bool = False  # it has a checkpoint that is beyond the previous attempt's
    started_over: bool = False  # though it had a saved model
    failed_on_loading: bool = False
    folder: str | None = None
    restored_until: int | None = None  # in nanoseconds, the time of the newest file that it was given back
    downloads: dict[str, str] = field(default_factory=dict)  # path: the snapshot that it was given there
    meeting: Meeting | None = field(default=None, repr=False)  # where rank 0 waits for the others
    sizes: dict[str, int] = field(default_factory=dict)  # of its log and other streams
    cut_streams: tuple[str, ...] = ()  # those that the site has less of than was written


@frozen()
class Seen:
    presence: Presence
    reason: str | None = None
    members: tuple[MemberReport, ...] = ()
    stopped: bool = False  # the site has the stop marker
    checkpoint: str | None = None  # the newest that this launch committed
    heard_at: float | None = None  # of one that is lost: the last contact
    site: str = ""  # who answered, as in `Machine.site`
    astray: bool = False  # a machine answered, but not the one that it runs on
    queued: bool = False  # it waits in an engine's queue, for `reason`
    stoppable: bool = False  # the site gives no answer, but the engine can still be told to end it
    restartable: bool = False  # its engine may yet start another attempt
    checkpoint_before: str | None = None  # that this launch committed
    checkpoint_is_bulky: bool = False  # it is only results, and more than may be brought home unasked

    @property
    def done(self) -> bool:
        return bool(self.members) and not self.restartable and all(member.done for member in self.members)


@frozen()
class Context:
    """What the core gives each provider."""

    home: Home
    core_id: str
    on_news: Callable[[Iterable[str]], None]  # call with the launches that should be observed now
    on_machines: Callable[[], None]  # call when `machines()` has changed
    jobs_wait: Callable[[], bool]  # whether anything is queued
    launches_on: Callable[[str, str], list[str]] = lambda _, __: []  # that a provider's instance has open
    left_at_sites: Callable[[], set[str]] = set  # the launches whose outputs or logs were too large to bring home
    wants_its_cluster: Callable[[str], bool] = lambda _: True  # until a job ends, is paused or is moved
    deadline: Callable[[str], tuple[float, str] | None] = lambda _: None  # when a launch's budget runs out, and why
    shell_of: Callable[[str], dict[str, str] | None] = lambda job: None  # its submitter's, if that was here
    billed: Callable[[str], float] = lambda provider: 0  # the dollars that the jobs in the history have cost there


@dataclass
class Draft:
    """A provider that may not be in providers.yml yet, as a command sends it with an `Action`."""

    spec: ProviderSpec
    environ: dict[str, str] = field(default_factory=dict, repr=False)  # the variables of the user's shell for its SDK
    arguments: dict[str, object] = field(default_factory=dict)


# A step of setting a provider up, which the core takes for a command. It returns what the command is to get, as JSON.
Action = Callable[[Draft, Context], Awaitable[object]]


class Provider(Protocol):
    """Every method may be called again with the same arguments, after a crash at any point, to no harm."""

    spec: ProviderSpec
    lost_after: float  # seconds without word of a launch before it is given up

    def __init__(self, spec: ProviderSpec, context: Context) -> None:
        """Called on the event loop; must not block. Raises UsageError for a bad setting."""

    def machines(self) -> list[Machine]:
        """Where the core may place jobs, as last heard."""

    def plan(self, instance: str, order: Order) -> str:
        """What `start` would do. Changes nothing."""

    async def start(self, instance: str, order: Order, private: Private, say: Callable[[str], None]) -> Seen:
        """Send what the site lacks and start the launch, unless it has started or been stopped before."""

    async def stop(self, instance: str, launch: str, *, hard: bool) -> None:
        """Succeeds if it is over, or never began; then it never will."""

    async def observe(self, instance: str, launches: list[str]) -> dict[str, Seen]:
        """One query for all of them. Silence is UNKNOWN, never GONE."""

    async def release(self, instance: str, launch: str, *, keep_logs: bool) -> None:
        """The core has all that it wants of the launch. Remove what is left."""

    async def examine(self, instance: str) -> list[Finding]:
        """Try what a job will need."""

    def site(self, instance: str) -> "Link":
        """The way to that instance's files."""

    async def refresh(self, *, log_in: bool = False) -> None:
        """Bring `machines()` up to date. With `log_in`, try refused logins once more."""

    async def close(self) -> None:
        """Let go of connections. Launches run on."""
