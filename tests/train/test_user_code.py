"""What counts as a change to a user's model."""

import pytest
from made import write

from posecast.train.models.lookup import model_class

FILES = {
    "net.py": """
import dataclasses
import torch
from torch.nn import ReLU as Act
import layers
import parts.head

@dataclasses.dataclass
class Config:
    rate: float

WIDTHS, TABLE, MASK, CONFIG = [16, 8], {"depth": 2}, torch.tensor([1, 0]), Config(0.5)
width = 7

class Net(torch.nn.Module):
    def __init__(self, joints, observed, future):
        super().__init__()  # a comment
        self.width = WIDTHS, TABLE, MASK, CONFIG, Act(), layers.Block(), parts.head.GAIN

print(end="")
""",
    "layers.py": "SIZE = 4\nclass Block:\n    def __init__(self, size=SIZE):\n        self.kind = 'tanh'\n",
    "parts/head.py": "GAIN = 3\n",
}
CHANGES = ["[16, 8]>[16, 9]", ": 2}>: 3}", "[1, 0]>[0, 1]", "0.5>0.6", "ReLU>GELU", "tanh>relu", "= 4>= 5", "= 3>= 6"]
NO_CHANGES = ["a comment>another", "width = 7>width = 8", 'end="">end=" "']


@pytest.mark.parametrize("edit", CHANGES + NO_CHANGES)
def test_the_hash_follows_constants_and_helper_modules_also_if_two_have_one_name(edit, tmp_path):
    hashes = []
    for folder, (old, new) in {"a": ("", ""), "b": edit.split(">")}.items():
        write(tmp_path / folder, {name: text.replace(old, new).encode() for name, text in FILES.items()})
        hashes.append(model_class(f"{tmp_path / folder}/net.py:Net").code_hash)
    assert (hashes[0] == hashes[1]) == (edit in NO_CHANGES)
