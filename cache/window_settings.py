"""The length of a window."""

from dataclasses import dataclass

from posecast.core.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class WindowSettings(Settings):
    observed: int = setting(12, "Frames that a forecast starts from.  [default: 12; h36m: 10]", low=1, high=1000)
    future: int = setting(30, "Frames to forecast.  [default: 30; h36m: 25]", low=1, high=1000)

    @property
    def length(self) -> int:
        return self.observed + self.future
