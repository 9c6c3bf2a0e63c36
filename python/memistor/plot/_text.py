"""Draws users' text literally: class labels, column names and other names.

By default, matplotlib parses `$...$` as math and omits a legend entry that starts with `_`.
"""

from collections.abc import Iterable
from typing import Any, cast

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.legend import Legend

LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Keyword arguments for `set_title`, `set_xlabel`, `set_xticks`, `text` and similar methods."""


def add_legend(
    parent: Axes | Figure,
    handles: Iterable[Artist | Container],
    labels: Iterable[object],
    **options: Any,
) -> Legend:
    """Add a legend that shows `str(label)` literally for each handle."""
    # matplotlib accepts containers as handles, but its annotations list only artists.
    artists = cast("list[Artist]", list(handles))
    legend = parent.legend(artists, [str(label) for label in labels], **options)
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
    return legend
