"""The figures of `einforge plot`. src/bench/figures.cpp makes their contents."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox

Json = dict[str, Any]

INK, GREY, FAINT = "#1f2328", "#656d76", "#e3e6ea"
GAIN, LOSS = "#8fbce6", "#f0a9a0"
# These stay apart for the colour-blind, and each has a marker of its own.
COLOURS = ["#0b5cad", "#d95f02", "#00896c", "#a23b96", "#b58900", "#444444"]
MARKERS = "oDs^vP"
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "grid.color": FAINT,
    "legend.frameon": False,
    "svg.hashsalt": "einforge",  # The same contents give the same file.
    "text.color": INK,
    "text.parse_math": False,  # Names come from users.
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}
TIMES = "\N{MULTIPLICATION SIGN}"


def look_of(number: int) -> Json:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def time_unit(seconds: float) -> tuple[float, str]:
    units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")]
    return next((unit for unit in units if seconds >= unit[0]), (1e-9, "ns"))


def label_ticks(axis: Axis, locator: LogLocator, suffix: str = "") -> None:
    axis.set_major_locator(locator)
    axis.set_major_formatter(FuncFormatter(lambda value, _: digits(value) + suffix))
    axis.set_minor_locator(NullLocator())


def add_heading(axes: Axes, title: str, caption: str, lift: float = 0) -> None:
    """`lift` leaves that many points free above the axes."""
    place: Json = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    axes.annotate(title, xytext=(0, lift + 23), size=12, weight="bold", **place)
    axes.annotate(caption, xytext=(0, lift + 9), color=GREY, **place)


def draw_speedups(figure: Figure, contents: Json, title: str) -> None:
    rows, series = contents["rows"], contents["series"]
    figure.set_size_inches(8, 1.5 + 0.215 * max(len(rows), 4))
    axes = figure.add_subplot(xscale="log")
    bars = [row["least"] for row in rows]
    colours = [GAIN if bar >= 1 else LOSS for bar in bars]
    axes.barh(range(len(rows)), [bar - 1 for bar in bars], 0.68, left=1, color=colours)
    axes.axvline(1, color=INK, linewidth=0.8)

    # A peer that is far behind would squeeze the bars, so it is drawn at the edge.
    most = max(value for row in rows for value in row["speedups"].values())
    left, right = min(*bars, 1) / 1.15, min(max(most, 1), max(*bars, 2) * 1.5) * 1.12
    for number, name in enumerate(series if len(series) > 1 else []):
        points = [
            (row["speedups"][name], y) for y, row in enumerate(rows) if name in row["speedups"]
        ]
        look: Json = look_of(number) | {"linestyle": "", "markersize": 4.5}
        axes.plot([], [], label=name, **look)
        for value, y in points:
            beyond: Json = {"marker": ">", "clip_on": False} if value > right else {}
            axes.plot(min(value, right), y, **(look | beyond))
    if len(series) > 1:
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.1, handletextpad=0.1
        )

    axes.set(xlim=(left, right), ylim=(len(rows) - 0.4, -0.6))
    axes.set_yticks(range(len(rows)), [row["label"] for row in rows])
    axes.tick_params(axis="y", length=0, pad=46)
    axes.spines["left"].set_visible(False)
    column: Json = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
    for y, bar in enumerate(bars):
        text = f"{bar:.{2 if bar < 10 else 1}f}{TIMES}"
        axes.annotate(
            text, (0, y), (-5, 0), ha="right", va="center_baseline", weight="bold", **column
        )
    steps = [1.0] if right / left > 6 else [1, 1.25, 1.5, 1.75] if right / left > 1.6 else None
    label_ticks(axes.xaxis, LogLocator(2, steps or [1 + i / 10 for i in range(10)]), TIMES)
    axes.grid(axis="x")
    axes.set_xlabel(
        "Times as fast" + ("; a bar ends at the lowest mark" if len(series) > 1 else "")
    )
    heading = f"{title}: geometric mean {contents['mean']:.2f}{TIMES}"
    add_heading(axes, heading, contents["caption"], 16 * math.ceil((len(series) - 1) / 4))


def label_points(axes: Axes, points: Sequence[tuple[float, float, str]]) -> None:
    """Gives each label the nearest free place, and leaves it out if there is none."""
    taken = [text.get_window_extent() for text in axes.texts]
    for x, y, _ in points:
        centre = axes.transData.transform((x, y))
        taken.append(Bbox([centre, centre]).padded(4 * axes.figure.dpi / 72))
    frame = axes.get_window_extent()
    for x, y, label in points:
        for distance, degrees in itertools.product(
            (5.5, 13, 22, 33, 46, 60), (0, 180, -90, 90, -45, -135, 45, 135, -20, -160, -68, -112)
        ):
            dx, dy = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
            place: Json = {
                "xytext": (distance * dx, distance * dy),
                "textcoords": "offset points",
                "ha": "left" if dx > 0.1 else "right" if dx < -0.1 else "center",
                "va": "bottom" if dy > 0.5 else "top" if dy < -0.5 else "center",
                "size": 7,
            }
            text: Annotation = axes.annotate(label, (x, y), **place)
            box = text.get_window_extent()
            text.remove()
            if box.count_overlaps(taken) == 0 and frame.count_contains(box.corners()) == 4:
                line = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0, "shrinkB": 3}
                line["relpos"] = (0.5 - round(dx * 1.4) / 2, 0.5 - round(dy) / 2)
                place["bbox"] = {"pad": 0.3, "facecolor": "white", "alpha": 0.7, "linewidth": 0}
                axes.annotate(label, (x, y), arrowprops=line if distance > 6 else None, **place)
                taken.append(box.padded(1))
                break


def draw_roofs(axes: Axes, panel: Json) -> None:
    peaks = {unit: rate / 1e9 for unit, rate in panel["peaks"].items()}
    bandwidths = {level: rate / 1e9 for level, rate in panel["bandwidths"].items()}
    points = [(p["intensity"], p["rate"] / 1e9, p["level"]) for p in panel["points"]]
    top, widest = max(peaks.values()), max(bandwidths.values())
    left = min(*(x for x, _, _ in points), min(peaks.values()) / widest) / 3
    right = max(*(x for x, _, _ in points), top / min(bandwidths.values())) * 6
    lowest = min(y for _, y, _ in points)
    axes.set(
        xlim=(left, right),
        ylim=(min(lowest, top / 10) / 2, max(top, *(p[1] for p in points)) * 1.7),
    )
    for unit, peak in peaks.items():
        axes.plot([peak / widest, right], [peak, peak], color=INK, linewidth=1.1)
        axes.annotate(
            f"{unit}: {digits(peak)} GFLOP/s",
            (right, peak),
            xytext=(0, 3),
            ha="right",
            textcoords="offset points",
            size=8,
        )
    for number, (level, bandwidth) in enumerate(bandwidths.items()):
        look = look_of(number)
        axes.plot([left, top / bandwidth], [left * bandwidth, top], color=look["color"], lw=1.1)
        axes.plot([], [], label=f"{level}: {digits(bandwidth)} GB/s", lw=1.1, markersize=5, **look)
        own = [(x, y) for x, y, where in points if where == level]
        axes.scatter([x for x, _ in own], [y for _, y in own], 22, zorder=3, **look)
    axes.legend(loc="lower right", title="Where the data fits", alignment="left")
    for axis in axes.xaxis, axes.yaxis:
        label_ticks(axis, LogLocator(10, (1, 3)))
    axes.set(xlabel="Operations for each byte", ylabel="GFLOP/s")
    axes.grid()


def draw_roofline(figure: Figure, contents: Json, title: str) -> None:
    panels = contents["panels"]
    figure.set_size_inches(9, 6 * len(panels))
    for number, panel in enumerate(panels):
        axes = figure.add_subplot(len(panels), 1, number + 1, xscale="log", yscale="log")
        draw_roofs(axes, panel)
        add_heading(axes, "" if number else title, panel["caption"])
    # Labels are placed by their size on the page, so the layout has to be final.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, panel in zip(figure.axes, panels, strict=True):
        label_points(axes, [(p["intensity"], p["rate"] / 1e9, p["label"]) for p in panel["points"]])


def draw_curve(figure: Figure, contents: Json, title: str) -> None:
    curves = contents["curves"]
    figure.set_size_inches(8, 4.4)
    axes = figure.add_subplot()
    is_single = len(curves) == 1
    summaries = []
    for number, curve in enumerate(curves):
        points = curve["points"]
        first, last = points[0]["seconds"], points[-1]["seconds"]
        scale, unit = time_unit(last)
        summaries.append(
            f"{digits(first / scale)} to {digits(last / scale)} {unit}, {first / last:.2f}{TIMES}"
            f" as fast, in {points[-1]['trials']:,.0f} trials"
        )
        # Kernels of different sizes share an axis only as fractions.
        times = [p["seconds"] / scale if is_single else 100 * p["seconds"] / first for p in points]
        axes.step(
            [point["elapsed"] for point in points],
            times,
            where="post",
            markersize=4,
            markevery=slice(max(len(points) - 1, 1)),
            clip_on=False,
            **look_of(number),
        )
        axes.set_ylabel(f"Best time so far, {unit if is_single else '% of the first'}")
    start = times[0]
    axes.axhline(start, color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    place: Json = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points"}
    axes.annotate("The model's plan", (1, start), (0, 3), ha="right", color=GREY, **place)
    names = [f"{c['name']}: {summary}" for c, summary in zip(curves, summaries, strict=True)]
    if not is_single:
        axes.legend(axes.lines[: len(curves)], names, loc="lower left")
    axes.set(xlabel="Seconds of search", xlim=(0, None), ylim=(0, axes.get_ylim()[1] * 1.05))
    axes.grid(axis="y")
    add_heading(axes, title, summaries[0] if is_single else f"{len(curves)} searches")


def render(contents: Json, title: str, image_format: str) -> bytes:
    draw = {"speedups": draw_speedups, "roofline": draw_roofline, "curve": draw_curve}
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(image_format)
    image = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        figure = Figure(layout="constrained", dpi=144)
        draw[contents["kind"]](figure, contents, title)
        figure.savefig(image, format=image_format, metadata=undated, bbox_inches="tight")
    return image.getvalue()
