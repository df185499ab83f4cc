"""What a command or experiment has to say, as a terminal summary and as one HTML page."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusjax import __version__
from fusjax.io.files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[["Figure"], object]
"""Draws on the empty figure that it is given, so Matplotlib loads only when a page is written."""

_STYLE = """body{font:16px/1.5 system-ui,sans-serif;max-width:60rem;margin:2rem auto;padding:0 1rem}
img{max-width:100%}th,td{text-align:left;padding:.15rem 1.5rem .15rem 0;border-top:1px solid #ddd}
th{font-weight:400}table{border-collapse:collapse}li{color:#8a3b00}footer{color:#666}"""
_SUMMARY_ROWS = 40


@dataclass(frozen=True)
class Report:
    """Figures of merit, remarks and pictures. All text is escaped.

    `metrics` may nest, and holds plain numbers, strings and lists. `figures` maps captions to
    drawing functions. `passed` is false when a comparison failed.
    """

    title: str
    metrics: Mapping[str, Any]
    figures: Mapping[str, Draw] = field(default_factory=dict)
    notes: Sequence[str] = ()
    passed: bool = True

    def summary(self) -> str:
        """A few lines for the terminal."""
        rows = list(_rows(self.metrics))
        width = max((len(name) for name, _ in rows[:_SUMMARY_ROWS]), default=0)
        lines = [f"  {name:{width}}  {text:.100}" for name, text in rows[:_SUMMARY_ROWS]]
        if len(rows) > _SUMMARY_ROWS:
            lines.append(f"  ... and {len(rows) - _SUMMARY_ROWS} more in the report")
        return "\n".join([self.title, *lines, *self.notes])

    def write(self, path: str | Path) -> None:
        """Write the self-contained HTML page."""
        title = escape(self.title)
        notes = "".join(f"<li>{escape(note)}" for note in self.notes)
        rows = "".join(f"<tr><th>{escape(k)}<td>{escape(v)}" for k, v in _rows(self.metrics))
        figures = "".join(
            f'<figure><img alt="{escape(caption)}" src="data:image/png;base64,{_png(draw)}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
            for caption, draw in self.figures.items()
        )
        write_text(
            path,
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
            f"<style>{_STYLE}</style><h1>{title}</h1><ul>{notes}</ul>{figures}"
            f"<table>{rows}</table><footer><p>fusjax {__version__}</footer></html>",
        )


def fix_layout(figure: "Figure", **margins: float) -> None:
    """Set the margins by hand, which halves the time that a figure takes."""
    figure.set_layout_engine(None)
    figure.subplots_adjust(**margins)


def _rows(metrics: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            yield from _rows(value, f"{prefix}{name} / ")
        else:
            yield f"{prefix}{name}", _text(value)


def _text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if value is None or value != value:
        return "not measured"
    return f"{value:z.4g}" if isinstance(value, float) else str(value)


def _png(draw: Draw) -> str:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), dpi=100, layout="constrained")
    draw(figure)
    content = io.BytesIO()
    FigureCanvasAgg(figure).print_png(content)  # savefig would draw it twice
    return base64.b64encode(content.getvalue()).decode()
