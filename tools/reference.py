"""Writes the reference for commands and keys from their declarations: `python tools/reference.py`.

The pages are committed, so that they read on a code host too. A test fails while they differ from what this writes.
"""

import html
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import click

from monkey.cli import overview
from monkey.cli.group import cli
from monkey.cli.machines.gke import create_gke
from monkey.spec.job import job_file
from monkey.spec.job.declaration import declared
from monkey.spec.job.options import RunOptions
from monkey.spec.providers.provider_keys import TYPE_KEYS, keys_of
from monkey.spec.providers.providers_file import COMMON_KEYS
from monkey.spec.sweeps.options import SweepKeywords
from monkey.spec.yaml.keys import Key

FOLDER = Path(__file__).parents[1] / "docs" / "reference"

_CLOUDS = ("aws", "gcp")  # Those of other packages that happen to be installed are left out.
_WARNING = "<!-- Made by `python tools/reference.py`. Change the declarations in the source, not this page. -->"
_COMMANDS = """\
# Commands

`monkey --help` lists the commands, `monkey COMMAND --help` shows what this page says of one, and `monkey --version`
prints the version. Results go to stdout, and notes and progress to stderr. Durations read `90s`, `15m` or `2h`, and
sizes `512M` or `16G`. `JOB` is an [id](jobs.md), or its last three letters. [JSON](json.md) describes what `--json`
prints."""
_JOB_YML = """\
# job.yml

`job.yml` says what a job needs. It is optional, and `monkey init` writes one. Monkey finds it by walking up from the
current folder, and its folder is the project's root. The options of [`monkey run`](commands.md#monkey-run) override it.
[How values are read](values.md) applies to every key.

```yaml
name: mnist
run:
  env_type: pip
  env_file: requirements.txt
data:
  - path: data                                                # a snapshot of this folder
  - {path: weights.pt, source: "https://example.org/w.pt"}    # fetched once for each site
  - {path: base, source: "job:sxj/output"}                    # another job's output
  - {path: imagenet, type: mount, source: {lab: /data/in1k}}  # linked, never copied
persist: [output]
resources: {cpus: 4, memory: 16G, gpus: 1}
providers:
  - local
  - {name: lab, instance: gpu02}
```"""
_PROVIDERS_YML = """\
# providers.yml

`providers.yml` says where jobs may run, and its first provider is the default. It is in `MONKEY_HOME`, and paths to
files on this machine start from there. [`monkey provider add`](commands.md#monkey-provider-add) writes an entry, and
has a flag for each key. [How values are read](values.md) applies to every key.

A change takes effect at once. With no file there is one provider, `local`. While the file has a mistake, the last good
settings stay in force, and new jobs are refused with its line.

```yaml
providers:
  - name: lab
    type: ssh
    hosts: [gpu01, me@gpu02, {host: gpu03, gpus: [0, 1], path: /scratch/me/monkey}]
  - {name: local, type: local, cpus: 8}
```"""

# Each guide, with the sections that link to it.
_GUIDES = {
    "jobs/project": ["monkey run", "monkey init", "monkey answers", "code"],
    "jobs/data": ["data"],
    "jobs/environments": ["run"],
    "jobs/containers": ["run"],
    "jobs/steering": ["monkey cancel", "monkey pause", "monkey move", "monkey wait"],
    "jobs/cpus-and-gpus": ["monkey run", "resources", "local"],
    "jobs/sharing-and-use": ["monkey top", "resources"],
    "jobs/ports": ["monkey forward"],
    "jobs/results": ["monkey output", "monkey logs"],
    "jobs/resuming": ["monkey run", "monkey retry", "monkey preempt", "resume"],
    "experiments/sweeps": ["monkey sweep", "monkey compare"],
    "experiments/metrics": ["monkey metrics", "metrics"],
    "experiments/dashboard": ["monkey web", "monkey tensorboard"],
    "experiments/reruns": ["monkey rerun", "monkey diff", "monkey checkout", "monkey retry"],
    "machines/ssh": ["monkey provider add ssh", "monkey ssh", "monkey exec", "monkey cp", "ssh"],
    "machines/slurm": ["monkey provider add slurm", "slurm"],
    "machines/kubernetes": ["monkey provider add kubernetes", "kubernetes"],
    "machines/clouds": ["monkey create instance", "aws", "gcp"],
    "machines/aws": ["monkey provider add aws", "aws"],
    "machines/gcp": ["monkey provider add gcp", "gcp"],
    "machines/gke": ["monkey create cluster --type gke"],
    "machines/clusters": ["monkey create cluster"],
    "distributed/gangs": ["roles"],
    "distributed/ray": ["monkey ray"],
    "distributed/training": ["monkey train"],
    "distributed/study": ["monkey study"],
    "admin/core": ["monkey core"],
    "admin/team": ["monkey core start", "monkey core token"],
    "admin/database": ["monkey core move"],
    "admin/backup": ["monkey core backup", "monkey core restore"],
    "admin/storage": ["monkey gc", "monkey list storage"],
}


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    blocks = {"commands.md": _commands(), "job-yml.md": _job_yml(), "providers-yml.md": _providers_yml()}
    return {name: "\n\n".join([*each, _WARNING]) + "\n" for name, each in blocks.items()}


def commands(line: str, command: click.Command) -> Iterator[tuple[str, click.Command]]:
    """This command and all below it, each with the words that call it."""
    yield line, command
    if line == "monkey create cluster":
        yield f"{line} --type gke", create_gke
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            is_foreign = line == "monkey provider add" and name not in (*TYPE_KEYS, *_CLOUDS)
            if not is_foreign and (below := command.get_command(context, name)) and not below.hidden:
                yield from commands(f"{line} {name}", below)


def _commands() -> Iterator[str]:
    yield _COMMANDS
    for title, entries in overview.SECTIONS.items():
        yield f"## {title}"
        for name, _, _ in entries:
            for line, command in commands(f"monkey {name}", cli.get_command(click.Context(cli), name)):
                yield from _command(line, command)


def _command(line: str, command: click.Command) -> Iterator[str]:
    yield f"### {line}"
    yield f"```\n{' '.join([line, *command.collect_usage_pieces(click.Context(command))])}\n```"
    for paragraph in re.split(r"\n\n|\n(?=\x08)", inspect.cleandoc(command.help or "")):
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else _markdown(paragraph)
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    if line == "monkey sweep":
        options = [each for each in options if each.name not in declared(RunOptions)]
        yield "It also takes all the options of [`monkey run`](#monkey-run)."
    keywords = declared(SweepKeywords) if line in ("monkey run", "monkey sweep") else {}
    rows = [[_flag(each), _meaning(each), f"`{each.name}`" * (each.name in keywords)] for each in options]
    yield from _table(["Option", "Meaning", "Python keyword"], rows)
    yield from _guides(line)


def _flag(option: click.Option) -> str:
    choices = "|".join(map(str, option.type.choices)) if isinstance(option.type, click.Choice) else None
    value = "" if option.is_flag else f" {option.metavar or choices or option.opts[-1].lstrip('-').upper()}"
    return ", ".join(f"`{flag}`" for flag in (*option.opts, *option.secondary_opts))[:-1] + f"{value}`"


def _meaning(option: click.Option) -> str:
    text, _, default = (option.help or "").removesuffix("]").partition("[default: ")
    if not (default or option.is_flag) and isinstance(option.default, str | int | float) and option.default != "0":
        default = f"{option.default:g}" if isinstance(option.default, float) else str(option.default)
    parts = [text.strip(), "May be repeated." * option.multiple, "Required." * option.required]
    return _markdown(" ".join(filter(None, [*parts, default and f"Default: {default}."])))


def _job_yml() -> Iterator[str]:
    yield _JOB_YML
    yield "## Top level"
    yield from _keys(job_file.KEYS, "")
    for name, key in job_file.KEYS.items():
        if key.keys:
            yield f"## {name}"
            yield _markdown(key.help)
            yield from _keys(key.keys, f"{name}.")
            yield from _guides(name)


def _providers_yml() -> Iterator[str]:
    yield _PROVIDERS_YML
    yield "## Every provider"
    yield from _keys(COMMON_KEYS)
    for name in [*TYPE_KEYS, *_CLOUDS]:
        yield f"## {name}"
        yield from _keys(keys_of(name))
        yield from _guides(name)


def _keys(keys: Mapping[str, Key], section: str | None = None) -> Iterator[str]:
    """`section` is the place of these keys in job.yml, where some have flags and some have sections of their own."""
    rows = []
    for name, key in keys.items():
        options = [each for each in declared(RunOptions).values() if section is not None and each.key == section + name]
        flags = ", ".join(f"`{flag}`" for each in options for flag in each.flags)
        meaning = (
            f"{key.help.split('. ')[0].rstrip('.')}. See [{name}](#{name})." if section == "" and key.keys else key.help
        )
        rows.append([f"`{name}`", _markdown(meaning), _markdown(key.default), flags])
    yield from _table(["Key", "Meaning", "Default", "Flag"], rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Nothing if there are no rows. A column that is empty is left out."""
    used = [at for at in range(len(header)) if any(row[at] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    if used:
        yield "\n".join("| " + " | ".join(_cell(line[at]) for at in used) + " |" for line in lines)


def _cell(text: str) -> str:
    """Renderers differ on a backslash before a bar in a code span, and all take its number."""
    parts = text.split("`")
    parts[1::2] = [f"<code>{html.escape(part)}</code>" if "|" in part else f"`{part}`" for part in parts[1::2]]
    return "".join(parts).replace("|", "&#124;")


def _markdown(text: str) -> str:
    """Help is written for a terminal, where a flag or a URL needs no marks to stay as it is."""
    bare = r"(?<![\w-])(--?[a-zA-Z][\w-]*|\w+://\S*\w)"
    parts = text.split("`")
    parts[::2] = [re.sub(bare, r"`\1`", part).replace("<", "&lt;").replace("*", r"\*") for part in parts[::2]]
    return "`".join(parts)


def _guides(section: str) -> Iterator[str]:
    paths = [f"../guides/{path}.md" for path, sections in _GUIDES.items() if section in sections]
    if paths:
        titles = ((FOLDER / path).read_text().partition("\n")[0].removeprefix("# ") for path in paths)
        yield "Guides: " + "; ".join(f"[{title}]({path})" for title, path in zip(titles, paths, strict=True)) + "."


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
