"""Adapts a job's command, and its copies of shell scripts, so that they keep to the job's own files and GPUs.

A shell has no hook for an assignment, and dash has none at all, so the text is changed. Lines keep their numbers.
"""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import replace
from typing import TYPE_CHECKING, Iterable

from .. import files
from . import full_paths
from .libraries import is_program, is_within, not_sent

if TYPE_CHECKING:
    from ..site.member import Member
    from ..site.order import Order

_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm")
_LARGEST = 1 << 20
_FIRST_COMMAND = r"(?m)^(?=[ \t]*[^#\s])"
_BEFORE_AN_ASSIGNMENT = (
    r"""(?:^|[;&|({)]|(?:=|-c |eval )["'])[ \t]*"""
    r"(?:(?:export|env|exec|eval|nohup|setsid|time|timeout \w+|declare -x|if|then|else|do|!|\w+=\S*)[ \t]+)*"
)
_VALUE = r"""(?:"[^"\n]*"|'[^'\n]*'|`[^`\n]*`|\$\((?:[^()\n]|\([^()\n]*\))*\)|[^\s;&|()<>"'`\\])+"""
_ASSIGNMENT = rf"(?m)({_BEFORE_AN_ASSIGNMENT}CUDA_VISIBLE_DEVICES=)({_VALUE})(?=[\s;&|)\\]|$)"
# Outside a job these variables are unset, so a copy of the script that the job saves still runs.
_MAPPED = r'\1$("${MONKEY_MAP_GPUS:-echo}" \2)'
_DEFINE_CD = 'eval "${MONKEY_CD-}"; '


def adapt(member: Member, code: Iterable[str]) -> Order:
    """Change the scripts among the paths of `code`, and return the order with its command changed likewise."""
    order = member.order
    here, typed = f"{member.project}/{order.workdir}", " ".join(order.command).split()[:100]
    places = {os.path.relpath(os.path.join(here, each), member.project) for each in typed}
    named = places | {full_paths.from_root(order.origin, each) for each in typed if each[0] == "/"}
    scripts = [path for path in code if path.endswith(_SCRIPTS) or path in named]
    if order.has_project:
        full_paths.decide(member, _texts_that_run(member, scripts))
    adapter = _Adapter(member)
    batch_script = order.batch_script.get("path")  # It is known by the path that was typed.
    words = [
        word
        if word == batch_script
        else adapter.shell_text(word)
        if order.shell or _is_shell_text(order.command[:at])
        else adapter.word(word)
        for at, word in enumerate(order.command)
    ]
    if changed := [path for path in scripts if adapter.change_script(f"{member.project}/{path}")]:
        member.record.add(adapted={path: os.stat(f"{member.project}/{path}").st_mtime_ns for path in changed})
    return replace(order, command=words, env={name: adapter.word(value) for name, value in order.env.items()})


def adapt_draft(member: Member, path: str, draft: str) -> bool:
    """Do the same to a file that is to be at that path of the code. Returns whether it was changed."""
    return path.endswith(_SCRIPTS) and _Adapter(member).change_script(draft, path)


def _texts_that_run(member: Member, scripts: list[str]) -> list[str]:
    """The command, its variables, and the shell scripts that it names, however indirectly."""
    order = member.order
    # In quotes, a word is read as one path even if it has spaces.
    words = [
        word if "/" not in word or order.shell or _is_shell_text(order.command[:at]) else f'"{word}"'
        for at, word in enumerate(order.command)
    ]
    texts = [" ".join(words), order.batch_script.get("text") or ""]
    texts += [f'{name}="{value}"' for name, value in order.env.items()]
    for text in texts:  # The list grows.
        found = [path for path in scripts if os.path.basename(path) in text]
        scripts = [path for path in scripts if path not in found]
        texts += [_text_of(f"{member.project}/{path}") for path in found]
    return texts


def _text_of(path: str, name: str = "") -> str:
    """Empty unless it is a shell script that can be changed. A draft gives the `name` that it is to have."""
    if os.path.islink(path) or not os.path.isfile(path) or os.stat(path).st_size > _LARGEST:
        return ""
    with open(path, "rb") as file:
        text = os.fsdecode(file.read())
    return text if _is_for_a_shell(text, name or path) else ""


def adapted(member: Member, text: str) -> str:
    """A script that came with the order, and not with the code."""
    return _Adapter(member).shell_text(text) if _is_for_a_shell(text, "batch.sh") else text


def _is_for_a_shell(text: str, name: str) -> bool:
    is_one = re.match(r"#!.*\b(?:ba|da)?sh\b", text) if text[:2] == "#!" else name.endswith(_SCRIPTS)
    return bool(is_one) and "\0" not in text


def _is_shell_text(before: list[str]) -> bool:
    return len(before) > 1 and bool(re.search(r"\b(?:ba|da)?sh (?:-\S+ )*-[a-z]*c$", " ".join(before)))


class _Adapter:
    def __init__(self, member: Member) -> None:
        self.project, self.order = member.project, member.order
        self.origin = self.order.origin if self.order.has_project else ""
        self.plan = full_paths.plan_of(member)

    def word(self, word: str) -> str:
        return self._with_copies(f'"{word}"', is_shells=False)[1:-1]

    def shell_text(self, text: str) -> str:
        text = self._with_copies(text, is_shells=True)
        if (self.order.gpus or self.order.hide_gpus) and "CUDA_VISIBLE_DEVICES=" in text:
            text = re.sub(_ASSIGNMENT, _MAPPED, text)
        if self.origin and f"/{os.path.basename(self.origin)}" in text and re.search(r"\bcd\s", text):
            text = re.sub(_FIRST_COMMAND, _DEFINE_CD, text, count=1)
        return text

    def change_script(self, path: str, name: str = "") -> bool:
        if not (text := _text_of(path, name)) or (changed := self.shell_text(text)) == text:
            return False
        found = os.stat(path)
        files.write_atomically(path, os.fsencode(changed), durable=False)
        os.chmod(path, found.st_mode)
        os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns))
        return True

    def _with_copies(self, text: str, *, is_shells: bool) -> str:
        for start, end, path in reversed(list(full_paths.paths_in(self.origin, text)) if self.origin else []):
            if (rest := self._within_copy(path)) is not None:
                top = shlex.quote(self.project) if is_shells else self.project
                if top != self.project and (quote := text[start - 1 : start]) in ("'", '"'):
                    top = f"{quote}{top}{quote}"  # The quote is closed, and opened again.
                is_escaped = path != text[start:end]
                text = text[:start] + top + (rest.replace(" ", "\\ ") if is_escaped else rest) + text[end:]
        return text

    def _within_copy(self, path: str) -> str | None:
        """What follows the project's folder, if the path is to mean the job's copy.

        A frozen path does, and so does a program. Anything else does only if the user's own is out of reach.
        """
        order = self.order
        within = full_paths.from_root(self.origin, path) if self.plan.frozen or self.plan.live else None
        if within and any(is_within(within, each) for each in self.plan.frozen):
            return f"/{within}" + "/" * path.endswith("/")
        if not is_within(path, self.origin) and is_program(path):
            path = os.path.realpath(path)  # $PWD may lead through a link.
        if not is_within(os.path.normpath(path), self.origin) or not is_within(path, self.origin):
            return None
        copy = self.project + (rest := path[len(self.origin) :])
        if is_program(copy) and os.path.isfile(copy) and not os.path.islink(copy) and within not in self.plan.live:
            return rest
        mounts = [os.path.expanduser(each) for each in order.mounts.values()]
        if any(is_within(rest, each) for each in not_sent(order)) or any(is_within(path, each) for each in mounts):
            return None
        is_unseen = order.needs_container or not os.path.isdir(self.origin)
        return rest if is_unseen or (os.path.exists(copy) and not os.path.exists(path)) else None
