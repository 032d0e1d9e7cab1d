"""The style and the elements that all figures have in common."""

import functools
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from virgil.errors import VirgilError

COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.2
"""Journal widths, in inches."""
SKY_PANEL_HEIGHT = 2.5
"""Inches. A square panel of this height leaves room for a colour bar in one column."""
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties that stop matplotlib from parsing users' strings as TeX."""
MAX_VECTOR_POINTS = 2000
"""More points than this are rasterised, so that a PDF stays small."""
PRIMARY_COLOR, HIGHLIGHT_COLOR = "#1f5fa6", "#d1495b"
WAVELENGTH_COLORMAP = "viridis"

RC_PARAMS: Any = {
    "font.size": 8,
    "axes.labelsize": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "axes.grid": False,
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.0,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "figure.dpi": 150,
    "text.usetex": False,
}


def apply_style[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Run `function` under `RC_PARAMS`, and close its new figures if it raises."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        existing_figures = set(plt.get_fignums())
        try:
            with plt.rc_context(RC_PARAMS):
                return function(*args, **kwargs)
        except Exception:
            for number in set(plt.get_fignums()) - existing_figures:
                plt.close(number)
            raise

    return wrapper


def create_figure(width: float, height: float) -> Figure:
    """Create a figure with constrained layout. Its size is in inches."""
    return plt.figure(figsize=(width, height), layout="constrained")


def get_or_create_axes(ax: Axes | None, height: float = 2.8) -> Axes:
    """Return `ax`, or if it is None the axes of a new figure one column wide."""
    return create_figure(COLUMN_WIDTH, height).add_subplot() if ax is None else ax


def configure_sky_axes(ax: Axes, half_width: float) -> None:
    """Set a square field of `half_width` mas, with East to the left and North up."""
    ax.set(xlim=(half_width, -half_width), ylim=(-half_width, half_width), aspect="equal")
    ax.set(xlabel="East offset (mas)", ylabel="North offset (mas)")


def draw_sky_image(ax: Axes, pixels: Any, half_width: float, **style: Any) -> Any:
    """Draw `pixels`, whose index (0, 0) is North-East, and return the mappable."""
    configure_sky_axes(ax, half_width)
    return ax.imshow(pixels, origin="upper", extent=(*ax.get_xlim(), *ax.get_ylim()), **style)


def check_type(name: str, value: object, expected_type: type, description: str) -> None:
    """Raise `VirgilError` unless the argument `name` is an instance of `expected_type`."""
    if not isinstance(value, expected_type):
        raise VirgilError(f"{name} must be {description}, got {type(value).__name__}")


def mark_position(ax: Axes, x: float, y: float) -> None:
    """Draw a white circle with a black outline, which is visible on any colour map."""
    outline = [withStroke(linewidth=1.8, foreground="black")]
    ax.plot(x, y, "wo", markersize=11, markeredgewidth=0.8, fillstyle="none", path_effects=outline)


def add_colorbar(ax: Axes, mappable: Any, label: str, extend: str = "neither") -> None:
    """Add a narrow colour bar beside `ax`, of the same height."""
    colorbar = ax.figure.colorbar(mappable, cax=ax.inset_axes((1.03, 0, 0.04, 1)), extend=extend)
    colorbar.set_label(label)
    colorbar.ax.tick_params(direction="out", length=2)
