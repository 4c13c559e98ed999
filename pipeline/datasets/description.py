"""The description of a set of recordings: clips.toml, completed by a survey of the files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import replace

from posecast.cache.manifest import Copy
from posecast.core.errors import PosecastError, SettingsError
from posecast.core.hashing import fingerprint
from posecast.motion.axes import check_up
from posecast.motion.known import identify_skeleton, tracked_joints
from posecast.motion.timing import DEFAULT_FPS
from posecast.pipeline.readers import READERS
from posecast.pipeline.readers.recording import UnstatedError
from posecast.pipeline.recordings.clips_toml import (
    READING_KEYS,
    SKELETON_KEYS,
    Description,
    Findings,
    find_faults,
    read_stated,
    toml_line,
)
from posecast.pipeline.recordings.joints import OtherJointsError, describe_body
from posecast.pipeline.recordings.names import Names
from posecast.pipeline.recordings.survey import Survey
from posecast.pipeline.sources.archives import READ_ERRORS
from posecast.pipeline.sources.listing import list_sources, visible_path
from posecast.pipeline.sources.raw import RawFile

MAX_PREPARED_FPS = 300  # at this rate a default forecast spans 0.1 s, so a higher `fps` can only be the files' rate
LOOKS_FOR = f"{', '.join(READERS)} files"


class IncompleteError(PosecastError):
    """No file can be used until clips.toml says more. `draft` has the likeliest values."""

    def __init__(self, questions: list[str], draft: str, summary: list[str]) -> None:
        super().__init__("\n".join(questions))
        self.questions, self.draft, self.summary = questions, draft, summary


def find_description(raw: Sequence[str], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of the clips.toml under `raw`, or else `stored`. `found` holds the values inferred from files."""
    paths: dict[Copy, PurePosixPath] = {}
    for _, listing in list_sources(raw):
        with suppress(*READ_ERRORS):  # the scan names such a source
            paths |= {copy: path for copy, _ in listing if (path := visible_path(copy))}
    stated = read_stated(copy for copy, path in paths.items() if path.suffix.lower() == ".toml")
    stated = _without_findings(stored) if stated is None else stated
    description, before = Description.load(stated), Description.load(stored)
    deciding = (*READING_KEYS, "fps", "units", "skeleton", "joints", "parents", "root")
    basis = fingerprint({key: stated[key] for key in deciding if key in stated})
    if before.found.basis == basis:
        return stated | {"found": stored["found"]}

    names = Names(description)
    clips = {copy: names.clip(path) for copy, path in paths.items() if path.suffix.lower() in READERS}
    usable = [
        c for c, clip in clips.items() if clip and clip not in description.exclude and not names.is_unplaced(clip)
    ]
    survey = Survey(sorted(usable or clips, key=lambda copy: fingerprint(clips[copy])), description)
    if found := survey.findings():
        found = replace(found, basis=basis)
    elif stored or ((description.joints or description.skeleton) and description.fps):
        # The files have gone, or `parse` will name each one's fault.
        is_same_body = (description.joints, description.skeleton) == (before.joints, before.skeleton)
        found = replace(before.found, basis="") if is_same_body else Findings(up=before.found.up)
    elif clips:
        raise _explain_failure(list(usable or clips), stated, survey)
    else:
        raise PosecastError(f"no clip found in {', '.join(raw)}: looked for {LOOKS_FOR}, in folders and archives")
    return stated | {"found": msgspec.to_builtins(_settle_rate(found, description, before))}


def _without_findings(description: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in description.items() if key != "found"}


def _settle_rate(found: Findings, description: Description, before: Description) -> Findings:
    """Return `found` with the frame rate to prepare at. A rate that is in use is kept until `fps` changes."""
    fps, in_use = description.fps, before.found.fps or before.fps
    if fps and fps > MAX_PREPARED_FPS and not description.recorded_fps and in_use != fps:
        note = (
            f"fps = {fps:g} is taken as the files' rate, and they are resampled to {DEFAULT_FPS:g}. "
            "To keep their rate, state it as recorded_fps too."
        )
        return replace(found, fps=DEFAULT_FPS, notes=list(dict.fromkeys([*found.notes, note])))
    return replace(found, fps=fps or found.fps or in_use)


def _explain_failure(copies: list[Copy], stated: dict[str, Any], survey: Survey) -> PosecastError:
    """Return one error that lists every key that clips.toml lacks, by surveying again with a guess for each."""
    errors, asked, found = survey.errors, dict[str, UnstatedError](), None
    while not found and (error := next((e for e in survey.errors if isinstance(e, UnstatedError)), None)):
        if error.key in asked:
            break
        asked[error.key] = error
        survey = Survey(copies, Description.load(stated | {key: e.proposal for key, e in asked.items()}))
        found = survey.findings()
    if not asked:
        return PosecastError("\n".join(["no recording can be used:", *list(dict.fromkeys(map(str, errors)))[:10]]))
    guesses = {key: error.proposal for key, error in asked.items()}
    draft = draft_toml(stated | guesses | {"found": msgspec.to_builtins(found or Findings())}, guesses)
    return IncompleteError([str(error) for error in asked.values()], draft, found.summary if found else [])


def describe_file(path: Path, like: Mapping[str, Any] | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Describe one file by the keys `given`, the clips.toml beside it, and `like`, the description of a run's data.

    `like` is used only if the file has the same joints, and its up axis only if none can be inferred from the poses.
    """
    if faults := find_faults(given):
        raise SettingsError("; ".join(faults))
    toml = path.absolute().with_name("clips.toml")
    beside = (read_stated([RawFile.loose(toml).copies[0]]) if toml.exists() else None) or {}
    own, known = beside | dict(given), Description.load(like or {})
    attempts = [own]
    if like:
        inherited = {key: value for key, value in _without_findings(like).items() if key != "up"}
        if beside.keys() & {"skeleton", "joints"}:
            inherited = {key: value for key, value in inherited.items() if key not in SKELETON_KEYS}
        elif known.found.joints or known.found.skeleton:
            inherited |= {"joints": known.found.joints} if known.found.joints else {"skeleton": known.found.skeleton}
        if "fps" in beside:
            inherited.pop("recorded_fps", None)
        attempts.insert(0, inherited | own)

    copies, surveys = RawFile.loose(path).copies, []
    for stated in attempts:
        surveys.append(Survey(copies, Description.load(stated)))
        if found := surveys[-1].findings(keep_lost=like is None):
            ((up, _),) = surveys[-1].axes.values()
            up = check_up(given["up"]) if "up" in given else up or (known.up_axis if stated is not own else None)
            stated.pop("up", None)
            return stated | {"found": msgspec.to_builtins(replace(found, up=up))}
    errors = [error for survey in surveys for error in survey.errors if not isinstance(error, OtherJointsError)]
    raise (errors or surveys[-1].errors)[0]


def draft_toml(stored: Mapping[str, Any], guesses: Mapping[str, object] | None = None) -> str:
    """Return the text of a clips.toml to start from. Inferred values are commented out, so that they stay inferred."""
    description, stated = Description.load(stored), _without_findings(stored)
    lines = [toml_line(k, v) + ("  # a guess: check it" if k in (guesses or {}) else "") for k, v in stated.items()]
    found: dict[str, Any] = {"fps": description.found.fps, "up": description.found.up}
    with suppress(PosecastError):  # the joints may be unknown as yet
        skeleton, head, foot = describe_body(description)
        joints = tracked_joints(skeleton)
        found["joints"] = joints
        if len(skeleton.bones) and not description.skeleton and not identify_skeleton(joints):
            found["parents"] = [joints[p] if 0 <= p < len(joints) else "" for p in skeleton.parents[: len(joints)]]
        root = skeleton.root if skeleton.root in joints else None
        found |= {"root": root, "head": head, "foot": foot, "pairs": [list(pair) for pair in skeleton.pairs]}
    comments = [f"# {toml_line(key, value)}" for key, value in found.items() if value and key not in stated]
    return "\n".join([*lines, *(["# Found in the files. Remove a # to change a line."] if comments else []), *comments])
