"""A forecast beside the truth, as a looping GIF."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from posecast.core.arrays import Array

from .axes import axis_of, find_up
from .skeleton import Skeleton
from .style import WORSE, styled

TRUTH, MARGIN_MM = "#9a9a9a", 80
SLOWER, MAX_FRAMES, PAUSE_MS = 2, 120, 700


@styled()
def animate(
    truth: Array, observed: int, forecast: Array, *, skeleton: Skeleton, fps: float, up: str | None, title: str
) -> bytes:
    """Return a GIF of `truth` and `forecast`, in mm, from two sides. If `up` is None, it is inferred from the poses.

    `truth` starts with `observed` poses, and may end before the forecast does.
    """
    length = observed + len(forecast)
    truth = np.concatenate([truth, np.full((length - len(truth), *truth.shape[1:]), np.nan)])
    tracks = np.stack([truth, np.concatenate([truth[:observed] * np.nan, forecast])])
    low, high = np.nanmin(tracks, axis=(0, 1, 2)) - MARGIN_MM, np.nanmax(tracks, axis=(0, 1, 2)) + MARGIN_MM
    vertical, upwards = axis_of(up or find_up(truth, skeleton) or "y")
    loose = np.setdiff1d(np.arange(len(skeleton.joints)), skeleton.bones)
    lines = np.concatenate([skeleton.bones, np.stack([loose, loose], axis=1)])
    dots = np.array([[0, 0], [1, 1]])  # a joint with no bone is a line of 1 mm
    across = [axis for axis in range(3) if axis != vertical]
    half = max((high - low)[across].max(), 0.75 * (high - low)[vertical]) / 2

    figure = Figure((6, 4.2), dpi=90, layout="constrained")
    canvas: Any = FigureCanvasAgg(figure)
    drawn = []
    for axes, axis in zip(figure.subplots(1, 2, sharey=True), across, strict=True):
        middle = (low[axis] + high[axis]) / 2
        axes.set(xlim=(middle - half, middle + half), ylim=(low[vertical], high[vertical])[::upwards], aspect="equal")
        axes.set(xlabel=f"{'xyz'[axis]} (mm)", ylabel=f"{'xyz'[vertical]} (mm)" if axis == across[0] else "")
        axes.locator_params(nbins=4)
        for track, colour, width in zip(tracks, (TRUTH, WORSE), (4.5, 1.8), strict=True):
            bones = axes.add_collection(LineCollection([], colors=colour, linewidths=width, capstyle="round"), False)
            drawn.append((bones, track[:, lines][..., [axis, vertical]] + dots))
    figure.suptitle(textwrap.fill(title, 75), fontsize=10)
    figure.legend([drawn[0][0], drawn[1][0]], ["truth", "forecast"], loc="outside lower right", ncols=2)
    clock = figure.text(0.03, 0.03, "")

    canvas.draw()
    background, images = canvas.copy_from_bbox(figure.bbox), []
    stride = -(-length // MAX_FRAMES)
    for frame in range((length - 1) % stride, length, stride):
        canvas.restore_region(background)
        clock.set_text(f"{1000 * (frame + 1 - observed) / fps:+.0f} ms")
        figure.draw_artist(clock)
        for bones, segments in drawn:
            bones.set_segments(segments[frame][np.isfinite(segments[frame]).all(axis=(1, 2))])
            figure.draw_artist(bones)
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    palette = images[-1].quantize(64)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    durations = [max(SLOWER * stride * 1000 / fps, 20)] * len(rest) + [PAUSE_MS]
    content = io.BytesIO()
    first.save(content, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    return content.getvalue()
