import made
import numpy as np
import pytest
from made import stored, walk, write, write_7z

from posecast.cache import Windows
from posecast.pipeline.datasets import pku
from posecast.pipeline.synthetic.people import ghost

LABELS = b"8,40,60,1\n1,12,15,2\n33,14,17,0\n5,70,30,2\n"  # unsorted, overlapping, and one backwards


@pytest.mark.parametrize(
    ("clip", "split"),
    [("A01N02-L", "test"), ("A07N12-M", "val"), ("A02N01-R", "train"), ("0246-L", "train"), ("0247-L", "val"),
     ("0290-R", "val"), ("0291-M", "test"), ("0334-L", "test"), ("0335-L", "train")],
)  # fmt: skip
def test_splits(clip, split):
    assert pku.place(clip).split == split


def test_labels_are_told_from_skeletons_by_content(cli, raw, cache):
    write_7z(raw / "Label.7z", {"x/0002-L.txt": made.pku_text(walk(72))})
    write_7z(raw / "Skeleton.7z", {"x/0002-L.txt": LABELS, "x/0043-L.txt": LABELS})
    assert "subject-disjoint" in cli("prepare", "pku", "--raw", raw)
    actions = [item["action"] for item in Windows(cache, "pku")]
    assert actions == ["background", "bow", "bow", *["sitting down"] * 3, *["background"] * 23, *["drink water"] * 2]
    status = cli("status", "pku", "--json")
    assert status["tallies"] == {"label rows used": 3, "label rows left out": 1}
    assert len(status["without_skeleton"]) == 1
    cli("prepare", "pku", "--labelled-only")
    assert [item["frame"] for item in Windows(cache, "pku")] == [12, 13, 14, 15, 16, 40, 41]


@pytest.mark.parametrize("labels", [b"\xef\xbb\xbf" + LABELS.replace(b"\n", b"\r\n\r\n"), LABELS.replace(b",", b";")])
def test_labels_can_come_later_and_from_windows(cli, raw, cache, labels):
    cli("prepare", "pku", "--raw", write(raw, {"Data/0002-L.txt": made.pku_text(walk(72))}))
    assert {item["action"] for item in Windows(cache, "pku")} == {"background"}
    (raw / "Data/0002-L.txt").unlink()
    cli("prepare", "pku", "--raw", write(raw, {"Label/0002-L.txt": labels}))
    assert Windows(cache, "pku")[1]["action"] == "bow"


@pytest.mark.parametrize("labels", [b"", b"1,2,3,1\n99,4,5,1\n", b"1,2,3,1\n1,4\n"])
def test_damaged_labels_are_named_and_can_be_deleted(cli, raw, cache, labels):
    write(raw, {"Data/0002-L.txt": made.pku_text(walk()), "Label/0002-L.txt": labels})
    assert "Label/0002-L.txt" + (", line 2" if labels else "") in cli("prepare", "pku", "--raw", raw, status=1)
    (raw / "Label/0002-L.txt").unlink()
    cli("prepare", "pku")
    assert len(Windows(cache, "pku")) == 9


def test_a_ghost_in_the_first_slot_and_people_who_swap_slots(cli, raw, cache):
    left, right = walk(100, 1, x=-1), walk(100, 1, x=1)
    swapped = np.concatenate([left[:50], right[50:]]), np.concatenate([right[:50], left[50:]])
    files = {"A01N01-L.txt": made.pku_text(ghost(np.random.default_rng(0), 50), walk())}
    cli("prepare", "pku", "--raw", write(raw, files | {"A01N04-L.txt": made.pku_text(*swapped)}))
    assert stored(cache, "pku")["select", "A01N01-L", "candidate"].tolist() == [1, 0]
    assert [item["frame"] for item in Windows(cache, "pku", split="val")] == [*range(11, 20), *range(61, 70)]
    cli("prepare", "pku", "--recipe", "paper")
    assert len(Windows(cache, "pku", split="val")) == 59


def test_pku_has_no_2d_skeleton(cli, raw):
    write(raw, {"A01N01-L.txt": made.pku_text(walk())})
    assert "--crop-source" in cli("prepare", "pku", "--raw", raw, "--crop-source", "skeleton", status=2)
