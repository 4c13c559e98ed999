"""This module reads a recording's clip name, subject and action from its file name."""

import re
import unicodedata
from pathlib import PurePosixPath

from posecast.core.errors import PosecastError
from posecast.pipeline.sources.raw import DamagedInputError

from .clips_toml import Description

NUMBERED_PERSON = re.compile(r"(?:s|p|sub|subj|subject|participant|person|actor|user)[ -]?\d+", re.IGNORECASE)


class Names:
    """Parses file names by the pattern `names` in clips.toml. By default the subject is the text before the first _."""

    def __init__(self, description: Description) -> None:
        self._form = description.names
        pattern = re.escape(self._form).replace(r"\*", "[^/]*")
        for part in ("subject", "action"):
            pattern = pattern.replace(rf"\{{{part}\}}", f"(?P<{part}>[^/]+?)", 1)
        self._pattern = re.compile(pattern or "(?P<subject>[^_]*).*", re.DOTALL)
        self.actions = description.actions or ["all"]
        if ("action" in self._pattern.groupindex) != bool(description.actions):
            raise PosecastError("clips.toml: give both `actions` and an {action} in `names`, or neither")
        listed = [(subject, split) for split, subjects in description.splits.items() for subject in subjects]
        self.splits = dict(listed)  # by subject
        if twice := [subject for subject, split in listed if self.splits[subject] != split]:
            raise PosecastError(f"clips.toml: subject {twice[0]!r} is in two splits")

    def clip(self, path: PurePosixPath) -> str | None:
        """Return the name of the clip that a file belongs to, or None if its path does not match the pattern."""
        name = "/".join(path.with_suffix("").parts[-1 - self._form.count("/") :])
        name = unicodedata.normalize("NFC", name)  # macOS stores accents apart from their letters
        return name if self._pattern.fullmatch(name) else None

    def subject(self, clip: str) -> str:
        """Return a clip's subject, which is empty for a name such as `walk` or `take2`."""
        subject = self._parts(clip).get("subject")
        if self.splits:
            return subject or clip
        return (subject or "") if self._form or "_" in clip or NUMBERED_PERSON.fullmatch(clip) else ""

    def is_unplaced(self, clip: str) -> bool:
        """Return whether clips.toml has a [splits] table that does not list the clip's subject."""
        return bool(self.splits) and self.subject(clip) not in self.splits

    def action(self, clip: str) -> int:
        action = self._parts(clip).get("action", self.actions[0])
        if action not in self.actions:
            raise DamagedInputError(f"{clip}: its action {action!r} is not among the actions in clips.toml")
        return self.actions.index(action)

    def _parts(self, clip: str) -> dict[str, str]:
        """Return the subject and action in a clip's name, ignoring folders that only tell namesakes apart."""
        match = self._pattern.fullmatch("/".join(clip.split("/")[-1 - self._form.count("/") :]))
        return match.groupdict() if match else {}
