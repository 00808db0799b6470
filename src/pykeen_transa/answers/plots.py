"""The pictures of `explain`."""

import io
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from .reasons import Reason

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.text import Text
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ImportError("Pictures need matplotlib: pip install matplotlib") from error

_BLUE, _ORANGE = "#0072b2", "#d55e00"
#: The share of true triples inside each contour.
_INSIDE = 0.9
#: The most letters in a line of a name, and of a title.
_LINE, _TITLE_LINE = 20, 100
_ARROWS = {1: "->", -1: "<-", 0: "-"}


def relation_figure(
    title: str, matrix: np.ndarray, weights: pd.DataFrame, true: np.ndarray, false: np.ndarray
) -> Figure:
    """Draw W_r, its weights, and the residuals of true and false triples."""
    figure = _figure(title, width=13)
    heat, bars, plane = figure.subplots(1, 3)
    figure.colorbar(heat.imshow(matrix, cmap="viridis", vmin=0), ax=heat, shrink=0.8)
    heat.set(title="The matrix $W_r$", xlabel="dimension", ylabel="dimension")
    bars.bar(weights["dimension"], weights["weight"], color=np.where(weights["weight"] < 0, _ORANGE, _BLUE))
    bars.set(title="Its LDL weights", xlabel="dimension", ylabel="weight")
    for axis in (heat.xaxis, heat.yaxis, bars.xaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    if len(matrix) > 1 and len(true) and len(false):
        _draw_plane(plane, matrix, true, false)
    else:
        plane.remove()
    return figure


def triple_figure(title: str, reasons: list[Reason], parts: pd.DataFrame | None) -> Figure:
    """Draw a triple's reasons and, given its `parts`, the dimensions that make up most of its distance."""
    heights = [0.9 * len(reasons)] if parts is None else [0.9 * len(reasons), 2.8]
    figure = _figure(textwrap.fill(title, _TITLE_LINE), width=11, height=0.6 + sum(heights))
    above, *below = figure.subplots(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    _draw_reasons(above, reasons)
    if parts is not None:
        top = parts.head(20)
        below[0].bar(top["dimension"].astype(str), top["contribution"], color=_BLUE)
        summary = f"{len(top)} of {len(parts)} dimensions make up {top['share'].sum():.0%} of the distance"
        below[0].set(title=f"{summary}, {parts['contribution'].sum():.3g}", xlabel="dimension", ylabel="contribution")
    return figure


class _ShownFigure(Figure):
    """A notebook draws a plain figure only once pyplot has been used, which we leave alone."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def _figure(title: str, width: float, height: float = 4.4) -> Figure:
    figure = _ShownFigure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, parse_math=False, usetex=False, fontweight="bold")
    return figure


def _draw_reasons(axes: Axes, reasons: list[Reason]) -> None:
    """Give each reason a line: its kind, its entities in boxes, an arrow for each triple, and how often it holds."""

    def write(x: float, y: float, text: str, width: int = _LINE, **style: Any) -> Text:
        lines = textwrap.fill(text, width, max_lines=3, placeholder="...")
        return axes.text(x, y, lines, ha="center", va="center", fontsize=9, parse_math=False, usetex=False, **style)

    axes.set(xlim=(-0.24, 1.36), ylim=(len(reasons) - 0.5, -0.5))
    axes.set_axis_off()
    for y, reason in enumerate(reasons):
        write(-0.19, y, reason.kind, fontweight="bold")
        if not reason.stops:
            write(0.5, y, reason.sentence, _TITLE_LINE)
        xs = np.linspace(0, 1, len(reason.stops))
        style = {"boxstyle": "round", "facecolor": "white", "edgecolor": _BLUE}
        boxes = [write(x, y, name, bbox=style).get_bbox_patch() for x, name in zip(xs, reason.stops, strict=True)]
        for place, step in enumerate(reason.steps):
            arrow = {"arrowstyle": _ARROWS[step.direction], "linestyle": "-" if step.direction else ":"}
            ends = {"patchA": boxes[place], "patchB": boxes[place + 1]}
            axes.annotate("", (xs[place + 1], y), (xs[place], y), arrowprops=arrow | ends)
            write(xs[place : place + 2].mean(), y - 0.25, step.name, color=_ORANGE)
        if (share := reason.share) is not None:
            write(1.25, y, f"holds for {share.holds:,} of {'a sample of ' * share.sampled}{share.cases:,}", 24)


def _draw_plane(axes: Any, matrix: np.ndarray, true: np.ndarray, false: np.ndarray) -> None:
    """Show the two dimensions whose joint term adds most to false triples' distances over true ones'."""
    true_moments, false_moments = (np.abs(x).T @ np.abs(x) / len(x) for x in (true, false))
    gains = matrix * (false_moments - true_moments)
    gains = 2 * gains + gains.diagonal() + gains.diagonal()[:, None]
    np.fill_diagonal(gains, -np.inf)
    pair = list(np.unravel_index(gains.argmax(), gains.shape))
    handles = [
        axes.scatter(*points[:, pair].T, s=7, color=color, alpha=0.45, linewidths=0, label=label)
        for points, color, label in ((false, _ORANGE, "false"), (true, _BLUE, "true"))
    ]
    reach = 1.1 * np.abs(np.concatenate([true, false])[:, pair]).max() or 1.0
    grid = np.stack(np.meshgrid(*[np.linspace(-reach, reach, 301)] * 2), axis=-1)
    contours: Any = (np.eye(2), "--", "Euclidean"), (matrix[np.ix_(pair, pair)], "-", "learned")
    for metric, style, label in contours:
        at_true, on_grid = (((np.abs(x) @ metric) * np.abs(x)).sum(axis=-1) for x in (true[:, pair], grid))
        axes.contour(*grid.T, on_grid.T, [np.quantile(at_true, _INSIDE)], colors="black", linestyles=style)
        handles.append(Line2D([], [], color="black", linestyle=style, label=label))
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=2)
    title = f"$h + r - t$, with contours\naround {_INSIDE:.0%} of true triples"
    axes.set(title=title, xlabel=f"dimension {pair[0]}", ylabel=f"dimension {pair[1]}", aspect="equal")
