"""What is valid round-trips, and all else gives the reader's own error. Seeded, so every run tries the same inputs."""

import contextlib
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monkey.agent import wire
from monkey.agent.storage import manifest
from monkey.agent.storage.manifest import FILE, FOLDER, LINK, BadManifest, Entry
from monkey.common.errors import UsageError
from monkey.core.api.http import limits
from monkey.spec.job.config import Data, JobFile, Resources, Run
from monkey.spec.job.job_file import load_job_file


@pytest.fixture(params=[40, pytest.param(1500, marks=[pytest.mark.soak, pytest.mark.timeout(900)])])
def holds(request):
    """`@holds(strategy)` runs a function on that many examples."""
    seeded = settings(
        max_examples=request.param, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
    )
    return lambda *strategies: lambda check: seeded(given(*strategies)(check))()


ODD = st.sampled_from([*"\0/.\\\"'[]{},:#*&!%\n\t é\U0001f600\ud800\udc80\ufeff", "..", "],"])
ANY_TEXT = st.lists(ODD | st.sampled_from("ab01"), max_size=6).map("".join)
NUMBERS = st.integers() | st.floats() | st.sampled_from([2**63, -(2**63), 10**400])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(ANY_TEXT, inner, max_size=4),
    max_leaves=8,
)


def damaged(valid):
    """Its bytes, with a stretch of them replaced."""

    def splice(data, where, length, patch):
        start = int(where * len(data))
        return data[:start] + patch + data[start + length :]

    patches = st.binary(max_size=4) | ANY_TEXT.map(lambda text: text.encode(errors="surrogatepass"))
    return st.builds(splice, valid, st.floats(0, 1), st.integers(0, 6), patches)


PATH_TEXT = st.binary(min_size=1, max_size=8).map(lambda raw: raw.replace(b"\0", b"0").decode(errors="surrogateescape"))
NAMES = PATH_TEXT.map(lambda name: name.replace("/", "-")).filter(lambda name: name not in (".", ".."))
DIGESTS = st.binary(max_size=2).map(manifest.digest_of)
ENTRIES = PATH_TEXT.map(lambda target: Entry(LINK, target)) | st.builds(
    Entry,
    st.sampled_from([FILE, FOLDER]),
    DIGESTS,
    st.integers(0, 2**62),
    st.integers(0, 0o777),
    st.integers(-(2**62), 2**62),
)
TREES = st.dictionaries(NAMES, ENTRIES, max_size=4)


def test_a_manifest_round_trips(holds):
    @holds(TREES)
    def check(tree):
        assert manifest.decode(manifest.encode(tree)) == tree
        assert manifest.encode(dict(reversed(tree.items()))) == manifest.encode(tree)


def test_any_other_manifest_is_refused_or_names_only_possible_files(holds):
    changed = st.builds(
        lambda entry, at, new: [*entry[:at], new, *entry[at + 1 :]], ENTRIES, st.integers(0, 5), ANY_JSON
    )
    entries = st.dictionaries(NAMES | ANY_TEXT, ENTRIES | changed | ANY_JSON, max_size=2)
    documents = st.fixed_dictionaries({"v": st.just(1), "entries": entries | ANY_JSON}) | ANY_JSON

    @holds(documents.map(lambda each: json.dumps(each).encode()) | damaged(TREES.map(manifest.encode)))
    def check(data):
        with contextlib.suppress(BadManifest):
            tree = manifest.decode(data)
            for name, entry in tree.items():
                raw = name.encode(errors="surrogateescape")
                assert manifest.is_split(tree) or (raw not in (b"", b".", b"..") and not {0, 47} & set(raw))
                assert b"\0" not in entry.ref.encode(errors="surrogateescape")
                assert 0 <= entry.size < 2**63 and 0 <= entry.mode <= 0o777 and abs(entry.mtime_ns) < 2**63


MESSAGES = st.lists(st.dictionaries(ANY_TEXT, ANY_JSON, max_size=3), min_size=1, max_size=3)


def stream_of(messages):
    return b"".join(map(wire.pack, messages))


def channel_over(data):
    return wire.Channel(io.BufferedReader(io.BytesIO(data)), io.BytesIO())


def test_frames_and_files_round_trip(holds):
    @holds(MESSAGES, st.binary())
    def check(messages, content):
        sender = channel_over(b"")
        sender.send_file(io.BytesIO(content), len(content))
        receiver = channel_over(sender.writer.getvalue() + stream_of(messages))
        assert b"".join(receiver.chunks(receiver.receive_size())) == content
        assert stream_of([receiver.receive() for _ in messages]) == stream_of(messages)  # as NaN is not NaN


def test_any_other_stream_breaks_the_channel(holds):
    def framed(value):
        return wire.HEADER.pack(len(data := json.dumps(value).encode())) + data

    sized = st.dictionaries(st.sampled_from(["size", "error"]), ANY_JSON, min_size=1)

    @holds(st.binary() | damaged(MESSAGES.map(stream_of)) | (ANY_JSON | sized).map(framed))
    def check(data):
        channel = channel_over(data)
        with pytest.raises((wire.Broken, wire.Refused)):
            while True:
                list(channel.chunks(channel.receive_size()))


def depth(value):
    inside = value.values() if isinstance(value, dict) else value
    return 1 + max(map(depth, inside), default=0) if isinstance(value, dict | list) else 0


def test_a_request_is_too_deep_whatever_its_text_holds(holds):
    @holds(ANY_JSON, ANY_TEXT, st.integers(limits.DEEPEST - 3, limits.DEEPEST + 1))
    def check(value, text, layers):
        for layer in range(layers):
            value = {text: value} if layer % 2 else [text, [], value]
        assert limits.is_too_deep(json.dumps(value).encode()) == (depth(value) > limits.DEEPEST)


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=8)
WORDS = st.text("abc", min_size=1, max_size=3)
COUNTS = st.integers(1, 10**9 - 1)
JOB_FILES = st.builds(
    JobFile,
    name=st.none() | TEXT,
    run=st.builds(Run, env=st.dictionaries(WORDS, TEXT, max_size=2), setup=st.lists(TEXT, max_size=2).map(tuple)),
    persist=st.lists(WORDS.map("out/{}".format), max_size=2, unique=True).map(tuple),
    data=st.lists(WORDS.map("in/{}".format), max_size=2, unique=True).map(lambda paths: tuple(map(Data, paths))),
    resources=st.builds(Resources, COUNTS, COUNTS, COUNTS, st.none() | WORDS, COUNTS),
    unstated=st.just(()),
    timeout=st.none() | COUNTS,
    retries=COUNTS,
)


def document_of(job):
    wants = job.resources
    gpus = f"{wants.gpu_type or ''}:{wants.gpus}".lstrip(":")
    return {
        "name": job.name,
        "run": {"env": job.run.env, "setup": list(job.run.setup)},
        "persist": list(job.persist),
        "data": [{"path": each.path} for each in job.data],
        "resources": {"cpus": wants.cpus, "memory": f"{wants.memory}B", "gpus": gpus, "nodes": wants.nodes},
        "timeout": job.timeout and f"{job.timeout}s",
        "retries": job.retries,
    }


def as_yaml(value, indent=""):
    """Block style, with all text in double quotes."""
    if isinstance(value, str):
        return '"' + "".join(c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in value) + '"'
    if value and isinstance(value, dict):
        return "".join(f"\n{indent}{as_yaml(key)}: {as_yaml(each, indent + '  ')}" for key, each in value.items())
    if value and isinstance(value, list):
        return "".join(f"\n{indent}- {as_yaml(each, indent + '  ')}" for each in value)
    return json.dumps(value)


def test_a_job_file_round_trips_however_it_was_saved(holds, tmp_path):
    @holds(JOB_FILES, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"]))
    def check(job, encoding, newline):
        (tmp_path / "job.yml").write_text(as_yaml(document_of(job)), encoding, newline=newline)
        assert load_job_file(str(tmp_path / "job.yml")) == job


KEYS = st.sampled_from(
    """name project_name run install code persist data resources timeout retries budget max_interruptions grace
    checkpoint_every providers cluster metrics notify roles engine env_type env_file image env secrets setup before path
    ignore type source cpus memory gpus nodes count command serves pattern from_output worker machine_type disk_size
    spot spot_price instance <<""".split()  # noqa: SIM905
)
SCALARS = st.sampled_from(
    [*"0 1 -1 1.5 1e999 .inf .nan 9G 5m a100:2 :² ٣ ٣G mount ray true ~ . .. / a/b (?P<a>.) ( [[a]] (?L)".split(), ""]  # noqa: SIM905
) | st.sampled_from(["*x", "&x a", "&x [*x]", "!t a", "!!set {a}", "!!binary a", "? a", "|", "9" * 5000, "{[a]: b}"])
FLOWS = st.recursive(
    SCALARS | ANY_TEXT.map(as_yaml),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.lists(st.builds("{}: {}".format, KEYS, inner), max_size=3).map(lambda pairs: f"{{{', '.join(pairs)}}}")
    ),
    max_leaves=5,
)


# Each reader's own place, where chance alone would seldom put its key.
PLACES = st.sampled_from(
    [
        *(f"run: {{{key}: @}}" for key in ("env_type", "env_file", "image", "env", "secrets", "setup")),
        *(f"resources: {{{key}: @}}" for key in ("cpus", "memory", "gpus", "nodes", "timeout")),
        *(f"providers: [{{name: a, {key}: @}}]" for key in ("disk_size", "time", "sbatch", "pod_template", "spot")),
        *("data: {path: a, type: mount, source: @}", "data: {name: @}", "code: {path: @}", "metrics: {pattern: @}"),
        *("roles: {worker: @}", "roles: {a: {resources: @}}", "<<: @"),
    ]
)


@pytest.mark.filterwarnings("error::ruamel.yaml.error.YAMLWarning")
def test_any_other_job_file_is_refused_with_its_line(holds, tmp_path):
    path = tmp_path / "job.yml"
    lines = st.lists(st.builds("{}: {}\n".format, KEYS, FLOWS), min_size=1, max_size=2).map("".join).map(str.encode)

    placed = st.builds(lambda place, value: place.replace("@", value).encode(), PLACES, FLOWS)

    @holds(placed | lines | damaged(lines) | damaged(JOB_FILES.map(lambda job: as_yaml(document_of(job)).encode())))
    def check(content):
        path.write_bytes(content)
        try:
            assert isinstance(load_job_file(str(path)), JobFile)
        except UsageError as error:
            assert str(error).removeprefix(f"{path}:").partition(":")[0].isdigit()
