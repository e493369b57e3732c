"""Durations, sizes and GPU requests as people write them. The readers raise ValueError with the form to use."""

import re

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(?<![\d.])(\d{1,15}(?:\.\d+)?|\.\d+)"
_SPAN = _NUMBER + r"\s*(ms|s|m|h|d)\s*"


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `15m`, `1h30m`, or a bare number of seconds."""
    written = text.strip().lower()
    if re.fullmatch(_NUMBER, written):
        return float(written)
    if not written or re.sub(_SPAN, "", written):
        raise ValueError(f"{text!r} is not a duration; write it like 90s, 15m or 2h")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, written))


def parse_moment(text: str, now: float) -> float:
    """The time that `2h` or `3d` ago, `today`, `yesterday` or a date stands for. With no zone a date is local."""
    from datetime import date, datetime, timedelta

    written = text.strip().lower().removesuffix(" ago")
    if written in ("today", "yesterday"):
        written = str(date.fromtimestamp(now) - timedelta(days=written == "yesterday"))
    try:
        if weeks := re.fullmatch(_NUMBER + "w", written):
            return now - float(weeks[1]) * 7 * 86400
        if re.fullmatch(f"(?:{_SPAN})+", written):
            return now - parse_duration(written)
        return datetime.fromisoformat(written.upper()).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time; write it like 2h, 3d, yesterday or 2026-03-01T14:00") from None


def parse_size(text: str) -> int:
    """Bytes in `512M`, `16G`, `16GB` or `16GiB`, all powers of 1024. A bare number other than 0 is ambiguous."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])(?:i?b|i)?|b)|0", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it with a unit, like 512M or 16G")
    return int(float(match[1] or 0) * 1024 ** " kmgt".index(match[2] or " "))


def parse_gpus(text: str) -> tuple[int, str | None]:
    """The count and type in `2` or `a100:2`."""
    kind, _, count = text.strip().rpartition(":")
    if not count.strip().isdecimal():
        raise ValueError(f"{text!r} is not a GPU request; write a count like 2, or a type and a count like a100:2")
    return int(count), kind.strip() or None


def format_duration(seconds: float) -> str:
    if seconds < 9.95:
        return f"{round(seconds, 1):g}s"
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d{hour:02}h"
    if hours:
        return f"{hour}h{minute:02}m"
    return f"{minute}m{second:02}s" if minute else f"{second}s"


def format_size(size: float) -> str:
    for unit in "BKMG":
        if size < 999.5:
            return f"{size:.3g}{unit}"
        size /= 1024
    return f"{size:.3g}T"


def plural(count: float, noun: str) -> str:
    return f"{count:.10g} {noun}" + "s" * (count != 1)


def format_resources(cpus: float, memory: int, gpus: float, gpu_type: str | None, nodes: int) -> str:
    parts = [plural(cpus, "CPU")]
    parts += [f"{format_size(memory)} of memory"] if memory else []
    noun = f"{gpu_type} GPU" if gpu_type else "GPU"
    parts += [f"{gpus:.3g} of one {noun}" if gpus < 1 else plural(gpus, noun)] if gpus else []
    return ", ".join(parts) + (f" on each of {nodes} machines" if nodes > 1 else "")


def format_money(dollars: float) -> str:
    """In cents, or finer for an amount that cents would hide."""
    if dollars >= 1 or round(dollars, 2) == dollars:
        return f"${dollars:,.2f}"
    return f"${dollars:.4f}" if dollars >= 0.0001 else "<$0.0001"
