"""Figures as Markdown, as JSON and as a plot."""

import json
import math
import statistics
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks.processes import ROOT
from benchmarks.results import Results, machine
from benchmarks.rows import Row, Unit

RESULTS = ROOT / ".bench"


def figure(rounds: list[float], unit: Unit) -> str:
    """The median, then the range, from each round's seconds for one operation."""
    if not rounds:
        return ""

    def number(amount: float) -> str:
        if unit == "/s":
            return f"{1 / amount:,.0f}"
        return f"{amount * (1000 if unit == 'ms' else 1):,.1f}"

    in_order = sorted(rounds, reverse=unit == "/s")
    middle, *ends = map(number, (statistics.median(rounds), *in_order))
    spread = f" ({ends[0]} to {ends[-1]})" if len(ends) > 1 else ""
    return f"{middle}{unit if unit == '/s' else f' {unit}'}{spread}"


def table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    header = list(header)
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def comparison(rows: Iterable[Row], results: Results) -> str:
    def cells(row: Row) -> list[str]:
        sides, ratio = (row.tenure, row.peer), results.ratio(row)
        sizes = " and ".join(dict.fromkeys(f"{side.size:,}" for side in sides))
        ours, theirs = (figure(results.seconds(side), row.unit) for side in sides)
        verdict = results.problems.get(row.tenure) or results.problems.get(row.peer, "")
        if ratio and row.target:
            verdict = "met" if ratio >= row.target else "missed"
        numbers = f"{ratio:.2f}" if ratio else "", f"{row.target:.2g}" if row.target else ""
        return [row.title, sizes, ours, row.peer_name, theirs, *numbers, verdict]

    header = ["Work", "Size", "Tenure", "Peer", "Peer's figure", "Times as fast", "Target", ""]
    return table(header, map(cells, rows))


def output(name: str, suffix: str) -> Path:
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / ".gitignore").write_text("*\n")
    return RESULTS / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.{suffix}"


def save(path: Path, figures: object) -> None:
    path.write_text(json.dumps({"machine": machine(), "figures": figures}, indent=1))


def plot(rows: Iterable[Row], results: Results, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    shown = [row for row in rows if results.ratio(row)][::-1]
    ratios, targets = [*map(results.ratio, shown)], [row.target or math.nan for row in shown]
    labels = [f"{row.title}\nagainst {row.peer_name}".replace("`", "") for row in shown]
    colours = [
        "grey" if not row.target else "#2a7f62" if ratio >= row.target else "#c8553d"
        for row, ratio in zip(shown, ratios, strict=True)
    ]
    figure = Figure(figsize=(10, 1.2 + 0.48 * len(shown)), layout="constrained")
    axes = figure.subplots()
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, height=0.55, color=colours)
    axes.scatter(targets, labels, marker="|", s=350, color="black", zorder=3, label="target")
    for label, ratio, target in zip(labels, ratios, targets, strict=True):
        axes.text(max(ratio, target, 1) * 1.05, label, f"{ratio:.2f}", va="center")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(1, *ratios, *targets) / 1.3, max(1, *ratios, *targets) * 1.6)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Times as fast as the peer (green meets the target; red misses it)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", frameon=False, markerscale=0.6)
    with rc_context({"svg.hashsalt": "tenure", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
