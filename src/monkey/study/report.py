"""A study's figures for people: one HTML page that needs nothing else, and a table for the terminal."""

from dataclasses import dataclass
from importlib import resources

import jinja2

from monkey.common.tables import local_time, table
from monkey.common.units import plural
from monkey.study import charts
from monkey.study.figures import Result, Spread, Study

_MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Measure:
    key: str
    title: str
    unit: float = 1
    form: str = ",.0f"

    def text(self, value: float) -> str:
        return format(value / self.unit, self.form)

    def spread_text(self, spread: Spread | None) -> tuple[str, str]:
        """The mean, and the range unless there is none to see."""
        if not spread:
            return "-", ""
        low, high = self.text(spread["min"]), self.text(spread["max"])
        return self.text(spread["mean"]), "" if low == high else f"{low} to {high}"


_ACCURACY = Measure("final_accuracy", "Accuracy, %", 0.01, ".1f")
_LOST = Measure("updates_lost", "Updates lost")
_STALL = Measure("stall_seconds", "Stall per kill, s", 1, ".1f")
_BUSY = Measure("worker_busy", "Workers busy, %", 0.01)
_MEMORY = Measure("peak_memory_bytes", "Peak memory, MB", _MEGABYTE)
_COLUMNS = [
    _ACCURACY,
    Measure("accuracy_against_no_kill", "Against no kill, points", 0.01, "+z.1f"),
    Measure("accuracy_over_outage", "Over an outage, points", 0.01, "+z.1f"),
    Measure("updates_applied", "Updates applied"),
    _LOST,
    Measure("gradients_lost", "Gradients lost"),
    _STALL,
    Measure("worker_busy_before", "Busy before, %", 0.01),
    Measure("worker_busy_during", "Busy in outages, %", 0.01),
    Measure("cpu_seconds", "CPU, s"),
    _MEMORY,
]
_OVER_TIME = [
    Measure("accuracy", "Accuracy over time, %", 0.01),
    Measure("worker_busy", "Worker use over time, %", 0.01),
    Measure("memory_bytes", "Memory over time, MB", _MEGABYTE),
]


def summary(study: Study) -> list[str]:
    measures = [_ACCURACY, _LOST, _STALL, _BUSY, _MEMORY]
    rows = []
    for group in sorted(study["groups"], key=lambda group: group["kill_times"]):
        texts = [measure.spread_text(group[measure.key]) for measure in measures]
        cells = [f"{mean} ({extent})" if extent else mean for mean, extent in texts]
        rows.append(
            [group["experiment"], _kills_text(group["kill_times"], group["kills"]), len(group["seeds"]), *cells]
        )
    return table(["EXPERIMENT", "KILLS", "SEEDS", *(measure.title.upper() for measure in measures)], rows)


def _kills_text(asked: int, counted: Spread) -> str:
    return str(asked) if counted["min"] == asked else f"{counted['min']:g} of {asked}"


def page(study: Study) -> str:
    groups = study["groups"]
    results = [result for group in groups for result in group["results"]]

    def height_of(measure: Measure) -> charts.Axis:
        values = (value for each in results for _, value in charts.curve_of(each, measure.key, measure.unit))
        return charts.Axis(100 if measure.unit < 1 else charts.round_top(values), charts.BOTTOM, charts.TOP)

    def curves_of(results: list[Result], measure: Measure) -> list[charts.Curve]:
        return [charts.curve_of(result, measure.key, measure.unit) for result in results]

    def length_of(measure: Measure) -> charts.Axis:
        return charts.Axis(
            max((group[measure.key]["max"] for group in groups if group[measure.key]), default=0) or 1, 0, 100
        )

    templates = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return templates.from_string(resources.files("monkey.study").joinpath("report.html").read_text("utf-8")).render(
        study=study,
        experiments=list(dict.fromkeys(group["experiment"] for group in groups)),
        kill_counts=sorted({group["kill_times"] for group in groups}),
        group_of={(group["experiment"], group["kill_times"]): group for group in groups},
        seeds=sorted({seed for group in groups for seed in group["seeds"]}),
        columns=_COLUMNS,
        over_time=[(measure, height_of(measure)) for measure in _OVER_TIME],
        bars=[(measure, length_of(measure)) for measure in (_LOST, _STALL, _BUSY, _MEMORY)],
        x=charts.Axis(max(result["seconds"] for result in results), charts.LEFT, charts.RIGHT),
        charts=charts,
        curves_of=curves_of,
        kills_text=_kills_text,
        local_time=local_time,
        plural=plural,
    )
