"""Reading some of a user's files to find what clips.toml leaves out: the joints, the rate and the up axis."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from posecast.cache.manifest import Copy
from posecast.core.arrays import Array
from posecast.motion.known import identify_skeleton, known_joints, tracked_joints
from posecast.motion.names import match_joints
from posecast.motion.timing import default_fps, same_rate
from posecast.motion.units import mm_per_unit, unit_name
from posecast.pipeline.readers import Recording, read_recording
from posecast.pipeline.sources.raw import DamagedInputError, RawFile, SourceGoneError, unpacked

from .clips_toml import Description, Findings
from .joints import Body, Proposal, describe_body, point_names, propose_joints, some, subtree
from .poses import Take, measure
from .space import own_up

MAX_FILES, MAX_BYTES = 24, 64 << 20  # the survey stops reading once it has reached either limit
MIN_TRIES, MAX_TRIES = 4, 200  # bounds on the files that may be opened, as some are damaged or are not recordings
MIN_SHARED = 0.7  # a file with less than this share of the commonest joint set has another skeleton
SPAN_S = 1.4  # the length of a default window
MIN_WHOLE_SPANS = 0.3  # often lost joints are dropped until this share of the spans has no lost joint


class Sample(NamedTuple):
    file: RawFile
    recording: Recording


class Survey:
    """Reads a sample of the files `copies`, from the first on. `errors` holds the errors of the unusable files."""

    def __init__(self, copies: Sequence[Copy], description: Description) -> None:
        self.description, self.errors, self._notes = description, list[DamagedInputError](), list[str]()
        self._samples: list[Sample] = []
        self.axes: dict[str, tuple[str | None, bool]] = {}  # each file's own up axis, and whether it is certain
        room, sizes = MAX_BYTES, np.cumsum([copy.size for copy in copies[:MAX_TRIES]])
        tries = max(int((sizes < 4 * MAX_BYTES).sum()), MIN_TRIES)
        with tempfile.TemporaryDirectory() as scratch:
            files = [RawFile(RawFile.at(copy).entry, Path(scratch)) for copy in copies[:tries]]
            with unpacked(files, Path(scratch)):
                for file in files:
                    if room > 0 and len(self._samples) < MAX_FILES:
                        read = self._each([file], lambda file: Sample(file, read_recording(file, description.layout)))
                        self._samples += read
                        room -= file.copies[0].size if read else 0

    def _each[Result](self, items: Iterable[Sample] | Iterable[RawFile], work: Callable[..., Result]) -> list[Result]:
        results = []
        for item in items:
            try:
                with np.errstate(all="ignore"):
                    results.append(work(item))
            except DamagedInputError as error:
                self.errors.append(error)
            except SourceGoneError:
                pass
        return results

    def findings(self, keep_lost: bool = False) -> Findings | None:
        """Return the joints, frame rate and up axis inferred from the files, or None if no file can be used.

        `keep_lost` also keeps the joints that are often lost, which suits a stream because it bridges such losses.
        """
        stated = self.description
        found = self._find_joints()
        if found is None or not (takes := self._measure(found)):
            return None
        if found.joints and (lost := _often_lost([take for _, take in takes], found.joints, stated.root, keep_lost)):
            self._notes.append(f"Left out, as they are lost too often: {some(lost)}. `joints` chooses others.")
            found = _keep(found, [joint for joint in found.joints if joint not in lost])
            takes = self._measure(found)
        if found.joints and not stated.root and _is_kinect(found.joints):
            found = Findings(skeleton="kinect")
            takes = self._measure(found)
        if not takes:
            return None
        body = describe_body(replace(stated, found=found))
        found = replace(found, fps=default_fps(take.clock.rate for _, take in takes), up=self._find_up(takes, body))
        self._note_units(takes)
        self._note_slow_files(takes)
        return replace(found, summary=_summarise(takes, body), notes=self._notes)

    def _measure(self, found: Findings) -> list[tuple[Sample, Take]]:
        description = replace(self.description, found=found)
        body = describe_body(description)
        return self._each(
            self._samples, lambda sample: (sample, measure(sample.file, sample.recording, description, body))
        )

    def _find_joints(self) -> Findings | None:
        stated = self.description
        if stated.parents or (stated.skeleton == "kinect" and not stated.joints):
            return Findings()
        named = self._each(self._samples, lambda sample: (sample, point_names(sample.file, sample.recording, stated)))
        if stated.joints:  # only the files' tree is wanted
            for (_, recording), names in named:
                points = [point for point in match_joints(stated.joints, names) if point is not None]
                if recording.parents and len(points) == len(stated.joints):
                    return Findings(parents=subtree(recording.parents, points))
            return Findings()
        if stated.skeleton:
            return Findings(joints=known_joints(stated.skeleton))

        def propose(sample: Sample) -> Proposal:
            return propose_joints(*sample, point_names(*sample, stated), stated.root)

        if not (proposals := self._each([sample for sample, _ in named], propose)):
            return None
        counts = Counter(tuple(proposal.joints) for proposal in proposals)
        joints, parents, others = max(proposals, key=lambda p: (counts[tuple(p.joints)], len(p.joints)))
        shared = np.array([[point is not None for point in match_joints(joints, other)] for other in counts])
        everywhere = shared[shared.mean(axis=1) >= MIN_SHARED].all(axis=0)
        kept = [joint for joint, is_shared in zip(joints, everywhere, strict=True) if is_shared]
        if others:
            self._notes.append(f"Not taken for joints of the body: {some(others)}. `joints` chooses others.")
        if 2 <= len(kept) < len(joints):
            self._notes.append(f"Left out, as some files lack them: {some([j for j in joints if j not in kept])}.")
            return _keep(Findings(joints=joints, parents=parents), kept)
        return Findings(joints=joints, parents=parents)

    def _find_up(self, takes: list[tuple[Sample, Take]], body: Body) -> str | None:
        """Return the axis along which most bodies stand, and name the files that will be turned to it."""
        votes = Counter(filter(None, (own_up(t.sample, body, t.usual_up, t.usual_up)[0] for _, t in takes)))
        stated = self.description.up_axis
        up = stated or max(votes, key=lambda axis: (votes[axis], axis == "y", axis == "z"), default=None)
        self.axes = axes = {
            str(sample.file): own_up(t.sample, body, up, t.usual_up, bool(stated)) for sample, t in takes
        }
        if turned := [f"{Path(file).name} ({own})" for file, (own, certain) in axes.items() if certain and own != up]:
            self._notes.append(f"Turned so that {up} is up, as they stand along another axis: {some(turned)}.")
        return up

    def _note_slow_files(self, takes: list[tuple[Sample, Take]]) -> None:
        fps = self.description.fps or 0
        slow = [take.clock.rate for _, take in takes if take.clock.rate < fps and not same_rate(take.clock.rate, fps)]
        if slow:
            self._notes.append(
                f"Files that are slower than fps = {fps:g} ({len(slow)}) give fewer windows, as no observation may end "
                f"between two samples. With fps = {min(slow):.5g} all of their samples count."
            )

    def _note_units(self, takes: list[tuple[Sample, Take]]) -> None:
        stated = self.description.units and mm_per_unit(self.description.units)
        for (file, recording), take in takes:
            used, own = unit_name(take.mm_per_unit), recording.mm_per_unit
            if own and stated and own != stated:
                both = f"{file} states its units as {unit_name(own)}, and clips.toml as {unit_name(float(stated))}"
                self._notes.append(f"{both}: it is read in {used}.")
                return
            if not own and not stated:
                self._notes.append(f"Files that state no units are read in {used}, as the body's size shows.")
                return


def _keep(found: Findings, kept: list[str]) -> Findings:
    assert found.joints is not None
    points = [found.joints.index(joint) for joint in kept]
    return Findings(joints=kept, parents=found.parents and subtree(found.parents, points))


def _is_kinect(joints: list[str]) -> bool:
    kinect = known_joints("kinect")
    return len(joints) == len(kinect) and None not in match_joints(kinect, joints)


def _often_lost(takes: Sequence[Take], joints: list[str], root: str | None, keep_lost: bool) -> list[str]:
    """Return the joints that are never seen and, without `keep_lost`, those whose losses leave too few windows."""
    tracks = [(track, take.clock.rate) for take in takes for track in take.tracks]
    spans = np.concatenate([_lost_in_spans(np.isnan(track.positions[..., 0]), rate) for track, rate in tracks])
    never_seen = np.all([np.isnan(track.positions[..., 0]).all(axis=0) for track, _ in tracks], axis=0)
    dropped, whole = never_seen.copy(), np.ones(len(spans), bool)
    for joint in [] if keep_lost else np.argsort(spans.sum(axis=0), kind="stable"):  # the best tracked first
        if (whole & ~spans[:, joint]).sum() < MIN_WHOLE_SPANS * len(spans):
            dropped[joint] = True
        else:
            whole &= ~spans[:, joint]
    lost = [joint for joint, drop in zip(joints, dropped, strict=True) if drop and joint != root]
    return lost if len(joints) - len(lost) >= 2 else []


def _lost_in_spans(lost: Array, rate: float) -> Array:
    """Reduce the mask `lost` (samples, joints) to (spans, joints). Spans that lose every joint are left out."""
    length = max(round(SPAN_S * rate), 1)
    totals = np.cumsum(np.concatenate([np.zeros_like(lost[:1]), lost]), axis=0, dtype=np.int32)
    starts = np.arange(0, len(lost) - length + 1, length // 8 + 1)
    spans = totals[starts + length] > totals[starts]
    return spans[~spans.all(axis=1)]


def _summarise(takes: list[tuple[Sample, Take]], body: Body) -> list[str]:
    def counted(values: Iterable[str]) -> str:
        return ", ".join(f"{value} ({count})" for value, count in Counter(values).most_common(6))

    skeleton, joints = body.skeleton, tracked_joints(body.skeleton)
    kind = identify_skeleton(joints) or ("not a known one" if len(skeleton.bones) else "markers with no tree")
    clocks = ("the rate in clips.toml", "the file's own times or rate", "frame numbers at the rate in clips.toml")
    return [
        f"Files read: {counted(PurePosixPath(sample.file.copies[0].member).suffix.lower() for sample, _ in takes)}",
        f"Skeleton: {kind}; {len(joints)} joints, {len(skeleton.pairs)} pairs, centred on {skeleton.root}",
        f"Frames a second: {counted(f'{take.clock.rate:.5g}' for _, take in takes)}",
        f"Time from: {counted(clocks[take.clock.timing] for _, take in takes)}",
        f"Units: {counted(unit_name(take.mm_per_unit) for _, take in takes)}",
        f"Most bodies in one file: {max(len(take.tracks) for _, take in takes)}",
    ]
