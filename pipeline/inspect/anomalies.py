"""Finding the clips and frames that a person should look at."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from posecast.cache.drop_reasons import DROP_REASONS, JUMP, KEPT, UNLABELLED
from posecast.cache.manifest import Manifest
from posecast.cache.shard import read_shard
from posecast.core.arrays import Array, Arrays
from posecast.motion.skeleton import Skeleton
from posecast.pipeline.stages.select import asymmetry
from posecast.pipeline.vision.boxes import DETECTED, HELD, ORIGINS, UNDETECTED, centres

LEAP_PX = 300  # a crop that moves this far in one frame has switched to another person
MAX_UNBOXED = 0.2  # share of the frames that a detector searched


class Anomaly(NamedTuple):
    weight: float  # from 0 to 1
    why: str
    frame: int


def worst_anomaly(arrays: Mapping[str, Arrays], skeleton: Skeleton) -> Anomaly:
    """Return a clip's most severe anomaly, such as a jump or a lost crop. `arrays` holds its arrays by stage."""
    parsed, chosen, filtered, crop = (arrays.get(stage, {}) for stage in ("parse", "select", "filter", "crop"))
    cropped = crop.get("frame", np.arange(0))
    anomalies = [Anomaly(0, "nothing unusual", _middle(cropped if len(cropped) else np.arange(len(parsed["action"]))))]
    if len(chosen.get("score", ())) > 1 and chosen["score"][0]:
        share = float(chosen["score"][1] / chosen["score"][0])
        seen = parsed["frame"][parsed["body"] == chosen["candidate"][1]]
        both = seen[chosen["row"][seen] >= 0]
        frames = next(f for f in (np.intersect1d(both, cropped), both, seen) if len(f))
        # Between two real people either choice is sound; a ghost (tracked furniture) has unequal limbs.
        ours, theirs = (asymmetry(parsed["positions"][parsed["body"] == b], skeleton) for b in chosen["candidate"][:2])
        ghostly = ours / (ours + theirs) if ours + theirs > 0 else 0.5
        why = f"another body scores {share:.0%}{' and is more symmetric' if ours > 2 * theirs else ''}"
        anomalies.append(Anomaly(min(share, 1) * ghostly, why, _middle(frames)))
    if filtered:
        reasons = filtered["frame_verdict"]
        if len(bad := np.flatnonzero(~np.isin(reasons, (KEPT, UNLABELLED)))):
            share, frame = len(bad) / len(reasons), _middle(bad)
            why = f"{share:.0%} bad frames: {DROP_REASONS[reasons[frame]]}"
            posed = parsed["frame"][np.isfinite(parsed["positions"]).any(axis=(1, 2))]
            if len(posed) and not len(cropped):  # with no picture, a frame that has no pose would be drawn blank
                frame = int(posed[np.abs(posed.astype(int) - frame).argmin()])
            anomalies.append(Anomaly(share, why, frame))
        if len(jumps := np.flatnonzero(filtered["step_verdict"] == JUMP)):
            anomalies.append(Anomaly(0.5, "the body jumps", int(jumps[0])))
    if len(cropped):
        if len(lost := cropped[np.isin(crop["origin"], (HELD, UNDETECTED))]):
            share = len(lost) / len(cropped)
            anomalies.append(Anomaly(share, f"no box in {share:.0%} of frames", _middle(lost)))
        moves = np.linalg.norm(np.diff(centres(crop["box"]), axis=0), axis=1) / np.diff(cropped)
        if len(leaps := cropped[1:][moves > LEAP_PX]):
            anomalies.append(Anomaly(1, "the crop leaps", int(leaps[0])))
    return max(anomalies, key=lambda anomaly: anomaly.weight)


def most_anomalous(manifest: Manifest, skeleton: Skeleton, count: int) -> list[str]:
    """Return the `count` clips with the worst anomalies, worst first. Among equals, those with a video come first."""
    wanted = {
        "parse": {"frame", "body", "positions", "action"},
        "select": None,
        "filter": None,
        "crop": {"frame", "box", "origin"},
    }
    done = manifest.finished([stage for stage in (*wanted, manifest.window_stage) if stage in manifest.stages])
    ranked = []
    for shard in done[manifest.window_stage]:
        shards = {
            s: read_shard(manifest.path(s, shard), only) for s, only in wanted.items() if shard in done.get(s, ())
        }
        for clip, record in shards["parse"].records.items():
            if len(record.arrays.get("action", ())):
                anomaly = worst_anomaly(
                    {s: one.records[clip].arrays for s, one in shards.items() if clip in one.records}, skeleton
                )
                ranked.append((-anomaly.weight, "video" not in manifest.clips[clip]["files"], clip))
    return [clip for _, _, clip in sorted(ranked)[:count]]


def unboxed_warning(manifest: Manifest, shards: Iterable[str]) -> str | None:
    """Return a warning if the detector found no person for too many of the crops in these finished shards."""
    origins = np.zeros(len(ORIGINS), int)
    for shard in shards:
        for record in read_shard(manifest.path("crop", shard), {"tally"}).records.values():
            origins += record.arrays["tally"][0] if record.arrays else 0
    unboxed = origins[[HELD, UNDETECTED]].sum()
    searched = unboxed + origins[DETECTED]
    if unboxed <= MAX_UNBOXED * searched:
        return None
    remedy = ", and try --detector-pick confident" if manifest.settings["detector_pick"] == "match" else ""
    return (
        f"Warning: {unboxed:,} of {searched:,} crops had no detection in their frame and may miss the person. "
        f"Look at {manifest.command('preview')}{remedy}."
    )


def _middle(frames: Array) -> int:
    return int(frames[len(frames) // 2]) if len(frames) else 0
