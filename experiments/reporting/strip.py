"""A still strip of poses: the truth and several models' forecasts of one window."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb

from posecast.core.arrays import Array
from posecast.core.errors import SettingsError
from posecast.core.files import write_atomically
from posecast.experiments.grid import horizon_frames
from posecast.motion.axes import find_up, rotate
from posecast.motion.landmarks import find_landmarks
from posecast.motion.skeleton import Skeleton
from posecast.train.scoring.evaluation import BASELINES, open_scorer
from posecast.train.scoring.protocols import horizons_ms
from posecast.train.scoring.scorer import Scorer
from posecast.train.transfer import fit_run

from .style import PaperFigure, colour, paper_style, shorten
from .variants import Folder, Variant, baseline, find_runs, find_shards, group_seeds, listed, relabel

MOVEMENT_QUANTILE = 0.9
VIEW_DEGREES = 25  # away from a side view, in which left and right limbs would hide each other
LABEL_INCHES, MARGIN_INCHES = 0.17, 0.04
TRUTH, SHADOW = "#222222", "#d4d4d4"


def plot_window(
    runs: Folder | Sequence[Folder],
    out: Folder | None = None,
    *,
    clip: str | None = None,
    frame: int | None = None,
    at_ms: Sequence[int] = (),
    labels: Mapping[str, str] | None = None,
    single_column: bool = False,
    dataset: str | None = None,
    cache: Folder | None = None,
    name: str | None = None,
    split: str | Sequence[str] = "test",
    device: str = "auto",
) -> PaperFigure:
    """Draw the truth and each model's forecast of one window, and return the matplotlib figure.

    The figure shows in a notebook, and is saved as `out`, such as "poses.pdf", if that is given. Each model has a row,
    from its first seed, with the truth in grey behind it. "zero-velocity" and "constant-velocity" may be listed in
    `runs`. `clip` and its last observed `frame` choose the window. The default window is at the 90th percentile of
    movement, so the choice favours no model. `at_ms` are the columns' horizons. The other keywords are `report`'s.
    """
    given = listed(runs)
    found = find_runs([each for each in given if each not in BASELINES])
    manifest = find_shards(found, cache, dataset, name)
    found = [fit_run(run, manifest) for run in found]
    variants = [*group_seeds(found), *(baseline(each) for each in given if each in BASELINES)]
    relabel(variants, labels or {})
    with open_scorer(manifest, found, split=split, device=device) as scorer:
        figure = draw_strip(scorer, variants, choose_window(scorer, clip, frame), at_ms, single_column)
    if out:
        kind = Path(out).suffix[1:].lower()
        if kind not in figure.canvas.get_supported_filetypes():
            raise SettingsError(f"{out} must end in a picture format's suffix, such as .pdf, .png or .svg")
        write_atomically(Path(out), figure.render(kind))
    return figure


def choose_window(scorer: Scorer, clip: str | None, frame: int | None) -> int:
    """Return the number of a scored window, by its clip and last observed frame, or else at MOVEMENT_QUANTILE."""
    windows = scorer.windows
    index, rows = windows.index[scorer.numbers], np.arange(len(scorer.numbers))
    if clip is not None:
        scored = [windows.clips[number] for number in np.unique(index["clip"])]
        if clip not in scored:
            raise SettingsError(f"--clip {clip} has no scored window in the {windows.split} split; try {scored[0]}")
        rows = rows[index["clip"] == windows.clips.index(clip)]
    if frame is not None:
        if clip is None:
            raise SettingsError("--frame needs --clip")
        frames = index["frame"][rows]
        if frame not in frames:
            nearest = frames[np.abs(frames - frame).argmin()]
            raise SettingsError(f"no scored window of {clip} is observed up to frame {frame}; the nearest is {nearest}")
        rows = rows[frames == frame]
    if len(rows) > 1:
        rows = rows[np.argsort(scorer.score("zero-velocity").by_window[rows], kind="stable")]
    return int(scorer.numbers[rows[int(MOVEMENT_QUANTILE * len(rows))]])


@paper_style()
def draw_strip(
    scorer: Scorer, variants: Sequence[Variant], number: int, at_ms: Sequence[int], single_column: bool
) -> PaperFigure:
    """Draw the poses of window `number`, with a row for the ground truth and a row for each variant's forecast.

    The first column is the last observed pose, and the other columns are the horizons `at_ms`.
    """
    windows = scorer.windows
    future, count = windows.window.future, 5 if single_column else 10
    frames = horizon_frames(at_ms, future, windows.fps) or sorted(
        {-(-future * n // count) - 1 for n in range(1, count + 1)}
    )
    tracks = []
    for variant in variants:
        (observed,), (forecast,), (truth,) = scorer.forecast(variant.forecaster, np.array([number]))
        tracks.append(np.concatenate([observed[-1:], forecast[frames]]))
    poses = np.stack([np.concatenate([observed[-1:], truth[frames]]), *tracks])  # (rows, columns, joints, 3)
    poses, skeleton = _with_pelvis(
        rotate(poses, windows.up or find_up(observed, windows.skeleton), "y"), windows.skeleton
    )
    points = _project(poses)

    figure = PaperFigure(single_column, 1)
    width, (rows, columns) = figure.get_figwidth(), points.shape[:2]
    # All poses in a column are centred together, so each forecast keeps its offset from the truth.
    low, high = points.min(axis=(0, 2), keepdims=True), points.max(axis=(0, 2), keepdims=True)
    points[..., 0] -= (low + high)[..., 0] / 2
    points[..., 1] -= low[..., 1].min()
    spans, tall = np.maximum((high - low)[0, :, 0, 0], 1), max(points[..., 1].max(), 1)
    scale = min(0.9 * width / columns / spans.max(), (0.8 if single_column else 0.95) / tall)  # inches a millimetre
    row_height = LABEL_INCHES + scale * tall + 2 * MARGIN_INCHES
    height = rows * row_height + LABEL_INCHES
    figure.set_figheight(height)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0, height))
    axes.set_axis_off()
    centres = (np.arange(columns) + 0.5) * width / columns
    for row, name in enumerate(["Ground truth", *(variant.name for variant in variants)]):
        floor, ink = height - (row + 1) * row_height + MARGIN_INCHES, colour(row - 1) if row else TRUTH
        placed = scale * points + np.stack(np.broadcast_arrays(centres, floor), axis=-1)[:, None]
        axes.text(MARGIN_INCHES, height - row * row_height - MARGIN_INCHES, shorten(name, int(14 * width)), va="top")
        if row:
            _draw_poses(axes, placed[0, 1:], skeleton, SHADOW, 2.2, lighten=0)
        _draw_poses(axes, placed[row, :1], skeleton, TRUTH, 1)
        _draw_poses(axes, placed[row, 1:], skeleton, ink, 1)
    times = [0, *np.array(horizons_ms(future, windows.fps))[frames]]
    for centre, ms in zip(centres, times, strict=True):
        axes.text(centre, MARGIN_INCHES, f"{ms} ms", ha="center", va="bottom", size=7)
    return figure


def _with_pelvis(poses: Array, skeleton: Skeleton) -> tuple[Array, Skeleton]:
    """Add a joint at the origin to a skeleton without a root, as in Human3.6M, so that the legs join the trunk."""
    if skeleton.root is not None:
        return poses, skeleton
    parents = [len(skeleton.joints) if parent < 0 else parent for parent in skeleton.parents]
    joined = replace(skeleton, joints=[*skeleton.joints, "origin"], parents=[*parents, -1])
    return np.concatenate([poses, np.zeros_like(poses[:, :, :1])], axis=2), joined


def _project(poses: Array) -> Array:
    """Project y-up poses onto an upright plane, turned so that the truth (row 0) mostly moves to the right."""
    moves = (poses[0] - poses[0, :1])[..., [0, 2]].reshape(-1, 2)
    direction = np.linalg.svd(moves, full_matrices=False)[2][0]
    if (moves @ direction).sum() < 0:
        direction = -direction
    angle = np.arctan2(direction[1], direction[0]) + np.radians(VIEW_DEGREES)
    return poses @ np.array([[np.cos(angle), 0], [0, 1], [np.sin(angle), 0]])


def _draw_poses(axes: Axes, poses: Array, skeleton: Skeleton, ink: str, width: float, lighten: float = 0.45) -> None:
    """Draw (poses, joints, 2) with the left side lighter. The head, and a joint without a bone, is a dot."""
    left = {skeleton.index(pair[0]) for pair in skeleton.pairs}
    dark = np.array(to_rgb(ink))
    inks = np.array([dark + lighten * (1 - dark) if joint in left else dark for joint in range(len(skeleton.joints))])
    bones = np.array(sorted(skeleton.bones.tolist(), key=lambda bone: bone[0] not in left), int).reshape(-1, 2)
    sizes = np.where(np.isin(np.arange(len(skeleton.joints)), bones), 0, 1.5 * width)  # diameters in points
    if head := find_landmarks(skeleton).get("head"):
        sizes[skeleton.index(head)] = 3 + width
    dots = sizes > 0
    for pose in poses:
        axes.add_collection(LineCollection(list(pose[bones]), colors=inks[bones[:, 0]], lw=width, capstyle="round"))
        axes.scatter(pose[dots, 0], pose[dots, 1], s=sizes[dots] ** 2, c=inks[dots], linewidths=0, zorder=2)
