"""Curves with their bands as a figure for a paper. It needs matplotlib, which is the extra `plot`."""

import io
import math
import re
import threading
import warnings
from collections import Counter
from typing import Any

from monkey.common.errors import MonkeyError, UsageError
from monkey.common.tables import printable
from monkey.spec.views.results import Band, BandsView

KINDS = ("pdf", "svg", "png")
# Okabe and Ito's colours, which readers with any common colour blindness tell apart. Their yellow is too pale.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1.5, 1.5)), (0, (2.5, 1.5)), (0, (9, 2)))
_MOST_IN_LEGEND = 24
_STYLE: dict[Any, object] = {
    "font.size": 9,
    "legend.fontsize": 8,
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "monkey",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
}
_drawing = threading.Lock()  # matplotlib's settings are the whole process's.


def draw(
    bands: BandsView, kind: str, *, title: str = "", log: bool = False, size: tuple[float, float] = (5.5, 3.2)
) -> bytes:
    """The file's bytes. `size` is in inches, and `log` is for the values' axis."""
    if kind not in KINDS:
        raise UsageError(f"A figure is written as {', '.join(KINDS)}, and not as {kind!r}.")
    if not bands["lines"]:
        raise UsageError(f"There is no curve of `{bands['metric']}` to draw. A mean is only of jobs that succeeded.")
    try:
        import matplotlib
        from matplotlib.figure import Figure
        from matplotlib.lines import Line2D
        from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
    except ImportError:
        raise MonkeyError("Figures need matplotlib. Install it with `pip install 'monkey-runner[plot]'`.") from None

    lines = sorted(bands["lines"], key=lambda line: (_in_order(line["colour"] or ""), _in_order(line["label"])))
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=size, layout="constrained")
        axes, legend = figure.subplots(), dict[str, Line2D]()
        for line, (colour, dashes, label) in zip(lines, _styles(lines), strict=True):
            steps, mean, std = line["steps"], _numbers(line["mean"]), _numbers(line["std"])
            whole = [value if n == len(line["jobs"]) else math.nan for value, n in zip(mean, line["n"], strict=True)]
            marker = "o" if sum(map(math.isfinite, whole)) == 1 else ""
            (drawn,) = axes.plot(steps, whole, color=colour, linestyle=dashes, linewidth=1.3, marker=marker, ms=3)
            legend.setdefault(label, drawn)
            if len(line["jobs"]) > 1:
                edges = [[value + sign * each for value, each in zip(mean, std, strict=True)] for sign in (-1, 1)]
                axes.fill_between(steps, edges[0], edges[1], color=colour, alpha=0.18, linewidth=0)
                # Each dotted stretch begins and ends on the solid line.
                partial = [math.isnan(sum(whole[max(0, n - 1) : n + 2])) for n in range(len(mean))]
                rest = [value if is_near else math.nan for value, is_near in zip(mean, partial, strict=True)]
                axes.plot(steps, rest, color=colour, linestyle=":", linewidth=1)
        has_bands = any(len(line["jobs"]) > 1 for line in bands["lines"])
        axes.set_xlabel(bands["unit"])
        axes.set_ylabel(printable(bands["metric"]) + " (mean ± s.d.)" * has_bands)
        axes.set_title(printable(title))
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        axes.grid(alpha=0.25, linewidth=0.5)
        axes.margins(x=0.01)
        if log:  # Its usual labels are mathtext.
            axes.set_yscale("log")
            plain, (low, high) = FuncFormatter(lambda value, _: f"{value:g}"), axes.get_ylim()
            axes.yaxis.set_major_formatter(plain)
            axes.yaxis.set_minor_formatter(plain if high < 12 * low else NullFormatter())
        if labels := [each for each in legend if each][:_MOST_IN_LEGEND]:
            handles = [legend[each] for each in labels]
            across = max(1, min(len(labels), int(size[0] * 15 / (max(map(len, labels)) + 8))))
            figure.set_figheight(size[1] + 0.17 * (math.ceil(len(labels) / across) - 1))
            heading = f"the first {_MOST_IN_LEGEND} of {len(legend)}" if len(legend) > _MOST_IN_LEGEND else None
            figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False, title=heading)
        sink = io.BytesIO()
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
        figure.savefig(sink, format=kind, dpi=300, metadata=undated)
    return sink.getvalue()


def _in_order(label: str) -> list[str | float]:
    """Sorts `lr=1e-3` before `lr=0.1`."""
    pieces = re.split(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)", label)
    return [float(piece) if n % 2 else piece for n, piece in enumerate(pieces)]


def _numbers(values: list[float | None]) -> list[float]:
    return [math.nan if value is None else value for value in values]


def _styles(lines: list[Band]) -> list[tuple[str, str | tuple[int, tuple[float, ...]], str]]:
    """Each line's colour, dashes and label. They go by name, so that a method has the same in every figure."""
    names = [line["colour"] or line["label"] for line in lines]
    places = {name: n for n, name in enumerate(dict.fromkeys(names))}
    seen: Counter[str] = Counter()
    styles: list[tuple[str, str | tuple[int, tuple[float, ...]], str]] = []
    for line, name in zip(lines, names, strict=True):
        lap, place = divmod(places[name], len(COLOURS))
        label = line["label"] + f" (n={len(line['jobs'])})" * line["is_mean"]
        if line["colour"] and not line["is_mean"]:
            label = name
        else:
            lap += seen[name]
            seen[name] += 1
        styles.append((COLOURS[place], _DASHES[lap % len(_DASHES)], printable(label).strip()))
    return styles
