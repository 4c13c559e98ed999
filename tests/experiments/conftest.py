import made
import pytest
from made import walk, write

NET = b"""
from torch import nn

class Net(nn.Module):
    def __init__(self, joints, observed, future, hidden=3):
        super().__init__()
        self.mix = nn.Sequential(nn.Linear(observed, hidden), nn.Linear(hidden, future))

    def forward(self, poses):
        return poses[:, -1:] + self.mix((poses - poses[:, -1:]).transpose(1, 3)).transpose(1, 3)
"""


@pytest.fixture
def describe(cli, raw):
    """Prepare 12 clips of people who glide along x at 5 to 16 mm a frame, with these changes to clips.toml."""

    def prepare(actions=("a", "b", "c"), splits=None, **changes):
        clips = [f"s{subject}_{action}" for subject in range(1, 5) for action in actions]
        for number, clip in enumerate(clips):
            if not (raw / f"{clip}.npz").exists():
                write(raw, {f"{clip}.npz": made.npz_bytes(positions=walk(46, 5 + number))})
        about = {"skeleton": "kinect", "units": "m", "fps": 30, "names": "{subject}_{action}", "actions": list(actions)}
        splits = splits or {"train": ["s1"], "val": ["s2"], "test": ["s3", "s4"]}
        text = made.toml(**about | changes) + b"[splits]\n" + made.toml(**splits)
        cli("prepare", "clips", "--raw", write(raw, {"clips.toml": text}))

    return prepare


@pytest.fixture
def net_file(tmp_path):
    return write(tmp_path / "code", {"my_model.py": NET}) / "my_model.py"
