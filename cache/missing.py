"""What a preparation lacks: damaged input, sources that have gone, and unfinished shards."""

from dataclasses import dataclass, field
from typing import TypedDict

from .manifest import Copy, FileEntry, Finished, Manifest
from .shard import read_shard

MAX_EXAMPLES = 3


class Problem(TypedDict):
    stage: str  # "scan" if it showed before any stage ran
    clip: str | None  # None for an archive or folder that cannot be read
    state: str  # "damaged" or "gone"
    message: str


@dataclass(frozen=True, kw_only=True)
class Missing:
    """The counts of the clips, in all splits, that a preparation lacks. The object is falsy if nothing is missing."""

    clips: int = 0  # all clips of the preparation, missing or not
    damaged: int = 0
    gone: int = 0  # their files were deleted before they were read
    unfinished: int = 0
    unreadable_sources: int = 0  # archives and folders, which hold an unknown number of clips
    examples: list[str] = field(default_factory=list)  # the first few problems' messages

    def __bool__(self) -> bool:
        return bool(self.damaged or self.gone or self.unfinished or self.unreadable_sources)

    def __str__(self) -> str:
        causes = {"damaged": self.damaged, "with files that have gone": self.gone, "not prepared yet": self.unfinished}
        parts = []
        if total := sum(causes.values()):
            named = ", ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
            parts.append(f"{total:,} of {self.clips:,} clips {'is' if total == 1 else 'are'} missing ({named})")
        if count := self.unreadable_sources:
            parts.append(f"{count:,} {'archive or folder' if count == 1 else 'archives or folders'} could not be read")
        return f"{', and '.join(parts)}; `posecast status` has the details." if parts else "Nothing is missing."


def find_missing(manifest: Manifest, with_features: bool = False, done: Finished | None = None) -> Missing:
    """Count the clips that `Windows` will not get. `done` is the result of `manifest.finished`, if already known."""
    stages = manifest.window_stages(with_features)
    done = done or manifest.finished(stages)
    # Conflicting copies of a file count only once a stage reads that file, and are then listed under that stage.
    problems = [p for p in list_problems(manifest, done) if p["stage"] != "scan" or not p["clip"]]
    states = {
        clip: "unfinished"
        for shard, clips in manifest.members().items()
        if any(shard in manifest.stages[stage]["shards"] and shard not in done[stage] for stage in stages)
        for clip in clips
        if clip not in manifest.copies
    }
    states |= {problem["clip"]: problem["state"] for problem in problems if problem["clip"]}
    removed = {
        key.removesuffix(" skeleton"): why for key, why in manifest.withdrawn.items() if key.endswith("skeleton")
    }
    removed = {clip: why for clip, why in removed.items() if manifest.clips[clip]["shard"] is not None}
    found = [*states.values(), *("damaged" for _ in removed)]
    return Missing(
        clips=len(manifest.usable()) - len(manifest.copies) + len(removed),
        damaged=found.count("damaged"),
        gone=found.count("gone"),
        unfinished=found.count("unfinished"),
        unreadable_sources=sum(not problem["clip"] for problem in problems),
        examples=[*(problem["message"] for problem in problems), *removed.values()][:MAX_EXAMPLES],
    )


def list_problems(manifest: Manifest, done: Finished) -> list[Problem]:
    """List unreadable sources, copies that differ, and the clips that failed in the shards of `done`."""
    found = [
        Problem(stage="scan", clip=None, state="damaged", message=source["problem"])
        for source in manifest.sources.values()
        if source["problem"]
    ]
    for name, clip in manifest.clips.items():
        for file in clip["files"].values():
            if file["conflict"] and clip["shard"] is not None:
                found.append(Problem(stage="scan", clip=name, state="damaged", message=conflict_message(file)))
    for stage, headers in done.items():
        for shard in (shard for shard, header in headers.items() if header.problems):
            for name, record in read_shard(manifest.path(stage, shard), ()).records.items():
                if record.problem and name not in manifest.copies:
                    found.append(Problem(stage=stage, clip=name, state=record.state, message=record.problem))
    return list({problem["message"]: problem for problem in found}.values())


def conflict_message(file: FileEntry) -> str:
    places = " and ".join(str(Copy(*copy)) for copy in file["copies"])
    return f"{places} are one clip but differ: remove the wrong one"
