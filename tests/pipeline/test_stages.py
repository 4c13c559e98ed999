"""The skeleton stages on cases that can be worked out by hand."""

from dataclasses import asdict, dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made import ACTOR, JOINTS, TRAIN, VAL, ntu_text, rows_text, stored, walk, write
from manual import blocks

from posecast.cache import PosecastError, Skeleton, Windows, drop_reasons
from posecast.cache.shard import read_shard
from posecast.cache.window_settings import WindowSettings
from posecast.core.settings import Settings, setting
from posecast.pipeline import prepare
from posecast.pipeline.datasets import kinect, ntu
from posecast.pipeline.stages.filter import FilterSettings, check_frames
from posecast.pipeline.stages.select import select_body
from posecast.pipeline.stages.stage import Stage
from posecast.pipeline.stages.table import STAGES, StageKind
from posecast.pipeline.synthetic.files import skeleton_text
from posecast.pipeline.synthetic.people import ghost

KEPT = [16, 17, 18, 19, 12, 13, 14, 15, 0, 20, 2, 3, 4, 5, 6, 22, 21, 8, 9, 10, 24, 23]


def test_kinect_tables():
    parents = [-1, 0, 20, 2, 20, 4, 5, 6, 20, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18, 1, 7, 7, 11, 11]
    assert kinect.recorded().parents == parents
    kept = kinect.kept()
    assert [JOINTS.index(joint) for joint in kept.joints] == KEPT
    assert kept.joints[kept.parents[kept.index("left_thumb")]] == "left_wrist"
    assert ["left_hand", "right_hand"] not in kept.pairs
    assert ["left_wrist", "right_wrist"] in kept.pairs


@pytest.mark.parametrize(
    "change", [{"parents": [1, 0]}, {"parents": [-1, 5]}, {"root": "c"}, {"scales": [{"x": ["c"]}]}]
)
def test_a_skeleton_is_checked(change):
    with pytest.raises(PosecastError):
        Skeleton(**{"joints": ["a", "b"], "parents": [-1, 0], "root": "a"} | change)


def test_bodies_are_followed_by_exact_id_and_the_ghost_is_rejected(cli, raw, cache):
    assert float(ACTOR) == float(ACTOR + 1)
    furniture, actor = ghost(np.random.default_rng(0), 50), walk()
    furniture[20:] = np.nan  # so the actor changes slot
    write(raw, {f"{TRAIN}.skeleton": skeleton_text({ACTOR + 1: furniture, ACTOR: actor})})
    cli("prepare", "ntu", "--raw", raw)
    arrays = stored(cache)
    assert arrays["select", TRAIN, "candidate"].tolist() == [ACTOR, ACTOR + 1]
    np.testing.assert_allclose(arrays["joints", TRAIN, "positions"], actor[:, KEPT] * 1000, atol=1e-3)


@pytest.mark.parametrize(("flags", "chosen"), [([], ACTOR), (["--recipe", "paper"], 7)])
def test_a_ghost_that_varies_more_is_chosen_only_by_the_paper(cli, raw, cache, flags, chosen):
    furniture = walk(50, 30)
    furniture[:, JOINTS.index("left_elbow"), 1] += 0.7
    cli(
        "prepare",
        "ntu",
        "--raw",
        write(raw, {f"{TRAIN}.skeleton": skeleton_text({7: furniture, ACTOR: walk()})}),
        *flags,
    )
    assert stored(cache)["select", TRAIN, "candidate"][0] == chosen
    assert ("ghost" in cli("explain", "ntu", TRAIN).replace(str(raw), "")) == (chosen == ACTOR)


def test_a_lopsided_body_is_no_ghost_beside_one_whose_limbs_were_never_seen():
    lopsided, limbless = walk(2, 100) * 1000, walk(2, 0) * 1000
    lopsided[:, JOINTS.index("left_elbow"), 1] += 700
    limbless[:, 4:] = np.nan
    parsed = {"positions": np.concatenate([lopsided, limbless]), "body": np.array([1, 1, 2, 2])}
    parsed |= {"frame": np.array([0, 1, 0, 1]), "action": np.zeros(2)}
    assert select_body(parsed, kinect.recorded())["candidate"].tolist() == [1, 2]


def test_a_span_of_one_frame_may_hold_a_bad_one():
    filtered = {"frame_verdict": np.array([0, 1, 0]), "step_verdict": np.array([0, 0, 4])}
    assert drop_reasons.span_reasons(filtered, 1, 1).tolist() == [0, 1, 0]


def without(poses, *where):
    poses[where] = np.nan
    return poses


NO_WINDOWS = {
    "the longest clip has 41 frames": (walk(41), []),
    "Missing are: left_thumb in 100% of the frames": (without(walk(), slice(None), JOINTS.index("left_thumb")), []),
    "There is no pose in 1 of 50 frames": (without(walk(), 25), []),
    "lower --min-height-mm": (walk() / 3, []),
    "raise --max-reach-mm": (walk(), ["--max-reach-mm", "500"]),
    "The joint spine_base moves up to 600 mm in a frame": (walk(50, 600), []),
}


@pytest.mark.parametrize("cause", NO_WINDOWS)
def test_prepare_says_why_no_window_is_left(cli, raw, cause):
    poses, flags = NO_WINDOWS[cause]
    said = cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": ntu_text(poses)}), "--no-images", *flags)
    assert "No window is left" in said
    assert cause in said


def test_one_window_is_enough_to_say_nothing(cli, raw):
    files = {f"{TRAIN}.skeleton": ntu_text(walk(9)), f"{VAL}.skeleton": ntu_text(walk(42))}
    assert "No window" not in cli("prepare", "ntu", "--raw", write(raw, files), "--no-images")


def test_variance_pools_present_joints_and_frames():
    positions = np.array([[[0, 0, 0], [2, 4, 0], [np.nan] * 3], [[5, 5, 5], [5, 5, 7], [5, 5, 6]]], np.float32)
    parsed = {"positions": positions, "body": np.array([9, 8]), "frame": np.array([1, 1]), "action": np.zeros(3)}
    chosen = select_body(parsed)
    assert chosen["score"] == pytest.approx([1 + 4, 2 / 3])
    assert chosen["row"].tolist() == [-1, 0, -1]


def test_each_filter_rule():
    poses = walk(6, 0) * 1000
    poses[1, JOINTS.index("spine_mid")] = np.nan  # not one of the 22, and still counts
    poses[2] = poses[2, 0] + (poses[2] - poses[2, 0]) * 0.3
    poses[3, JOINTS.index("left_hand")] = poses[3, 0] + (1401, 0, 0)
    poses[5] += (501, 0, 0)
    reasons = check_frames(poses, ntu.dataset(), FilterSettings())
    assert reasons["frame_verdict"].tolist() == [0, drop_reasons.MISSING, drop_reasons.SHORT, drop_reasons.FAR, 0, 0]
    assert reasons["step_verdict"].tolist() == [0, 0, 0, 0, 0, drop_reasons.JUMP]
    assert not check_frames(poses, ntu.dataset(), FilterSettings(max_step_mm=0))["step_verdict"].any()


@given(
    st.lists(st.tuples(st.sampled_from([0] * 9 + [1, 2, 3, 5, 6]), st.sampled_from([0] * 6 + [4])), max_size=25),
    st.integers(1, 4),
    st.integers(1, 4),
)
def test_window_reasons_equal_a_plain_loop(marks, observed, future):
    frames, steps = np.array(marks, np.uint8).reshape(-1, 2).T
    expected = []
    for start in range(len(frames) - observed - future + 1):
        end = start + observed + future
        reasons = {*frames[start:end], *steps[start + 1 : end]} - {0, 5, 6} | {frames[start + observed - 1]} - {0}
        expected.append(min(reasons, default=0))
    window = WindowSettings(observed=observed, future=future)
    assert drop_reasons.window_reasons({"frame_verdict": frames, "step_verdict": steps}, window).tolist() == expected


def test_averages_are_means_of_means(cli, raw, cache):
    cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": ntu_text(walk())}))
    arrays = stored(cache)
    poses = full = arrays["joints", TRAIN, "positions"]
    twelve = [[0], [1, 2, 3], [4], [5, 6, 7], [8, 9], [10, 11], [12], [13], [14, 15, 16], [17], [18], [19, 20, 21]]
    seven, four = [[0, 1], [2, 3], [4, 5], [6, 7], [7, 8], [9, 10], [10, 11]], [[0, 2], [1, 2], [3, 4], [5, 6]]
    for groups, matrix in zip((twelve, seven, four), kinect.kept().pooling(), strict=True):
        poses = np.stack([poses[:, group].mean(axis=1) for group in groups], axis=1)
        np.testing.assert_allclose(arrays["joints", TRAIN, f"positions_{len(groups)}"], poses, atol=1e-3)
        np.testing.assert_allclose(matrix @ full, poses, atol=1e-3)


def test_the_crop_is_about_the_middle_of_the_extent(cli, raw, cache):
    poses = walk()
    poses[:, JOINTS.index("head")] = np.nan
    cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": ntu_text(poses)}))
    arrays = stored(cache)
    assert arrays["crop", TRAIN, "frame"].tolist() == list(range(11, 20))
    pixels = kinect.project(poses[11] * 1000)
    x, y = np.rint((np.nanmin(pixels, axis=0) + np.nanmax(pixels, axis=0)) / 2)
    assert arrays["crop", TRAIN, "box"][0].tolist() == [x - 450, y - 450, x + 450, y + 450]


def test_a_window_is_centred_on_its_last_observed_root(cli, raw, cache):
    cli("prepare", "ntu", "--raw", write(raw, {f"{TRAIN}.skeleton": ntu_text(walk())}))
    windows = Windows(cache, "ntu", split="train")
    item = windows[2]
    assert (len(windows), item["clip"], item["frame"], item["action"]) == (9, TRAIN, 13, "drink water")
    assert (item["observed"].shape, item["future"].shape, item["future"].dtype) == (
        (12, 22, 3),
        (30, 22, 3),
        np.float32,
    )
    assert "features" not in item
    np.testing.assert_allclose(item["observed"][:, 8, 0], np.arange(-110, 1, 10), atol=1e-3)
    np.testing.assert_allclose(item["future"][:, 8], np.arange(10, 301, 10)[:, None] * (1, 0, 0), atol=1e-3)
    assert windows[-1]["frame"] == 19
    assert len(list(windows)) == 9
    assert len(Windows(cache, "ntu", observed=5, future=5)) == 41


def test_the_python_example_of_the_datasets_page(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {f"downloads/{TRAIN}.skeleton": ntu_text(walk())}))
    exec(blocks("datasets.md", "python")[0])
    assert len(Windows("shards", "ntu")) == 9


def test_a_new_stage_is_one_line_in_the_table(cli, raw, cache, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class SpeedSettings(Settings):
        scale: float = setting(1.0, "What speeds are multiplied by.")

    def stage(dataset, settings, machine):
        def work(clip):
            return {"speed": np.diff(clip.earlier["joints"]["positions"][:, 0, 0]) * settings["scale"]}

        return Stage(work=work, reads=("joints", "filter"), settings=asdict(SpeedSettings.pick(settings)))

    monkeypatch.setitem(STAGES, "speed", StageKind(stage, "Measure speeds.", (SpeedSettings,)))
    write(raw, {f"{TRAIN}.skeleton": ntu_text(walk()), "S1/walking_1.txt": rows_text(np.zeros((80, 99)), ",")})
    manifest = prepare(cache, "ntu", raw, images=False, scale=2).manifest
    speeds = read_shard(manifest.path("speed", "S001P001")).records[TRAIN].arrays["speed"]
    np.testing.assert_allclose(speeds, 20, atol=1e-3)
    assert cli("status", "ntu", "--json")["stages"]["speed"]["done"] == 1
    assert list(prepare(cache, "h36m", raw).manifest.stages) == ["parse", "joints"]  # it has no filter to read
