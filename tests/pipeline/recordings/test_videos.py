"""A recording's frames and 2D joints against its video."""

import numpy as np
import pytest
from formats import person, plain_csv
from made import numbered_video, stored
from videos import remuxed

from posecast.cache.manifest import Manifest
from posecast.pipeline.inspect import preview

SIZE = [480, 270]


def filmed(count, rate, pixel=(240, 135), **columns):
    poses = person(np.arange(count) / rate)
    return plain_csv(np.dstack([poses, np.full((count, 6, 2), pixel)]), axes="xyzuv", **columns)


@pytest.mark.parametrize(
    ("content", "keys", "first_shown"),
    [
        (filmed(50, 30, frame=np.arange(1, 51)), {}, 10),  # numbered from 1, so row 11 is the video's frame 10
        (filmed(46, 30, frame=np.arange(46)), {}, 11),  # the person is lost before the video ends
        (filmed(150, 90), {"recorded_fps": 90}, 11),
    ],
    ids=["from 1", "lost at the end", "slower video"],
)
def test_poses_get_the_video_frame_of_their_time(prepare, cache, stated, encoder, content, keys, first_shown):
    prepare({"a.csv": content, "a.avi": numbered_video(50)}, **stated, **keys, frame_size=SIZE)
    shown = stored(cache, "clips")["features", "a", "video_frame"]
    assert len(shown) > 4
    assert shown.tolist() == list(range(first_shown, first_shown + len(shown)))


def test_a_video_at_another_rate_than_stated_is_refused_with_both(prepare, stated, encoder):
    said = prepare({"a.csv": filmed(50, 60), "a.avi": numbered_video(50, fps=60)}, status=1, **stated, frame_size=SIZE)
    assert "at 60 fps" in said
    assert "at 30 fps" in said


@pytest.mark.parametrize(("matrix", "status"), [((-1, 0, 0, -1), 0), ((0, 1, -1, 0), 1)], ids=["180", "90"])
def test_a_rotation_tag_is_reported_and_the_other_reading_can_be_stated(
    prepare, cli, cache, stated, encoder, matrix, status
):
    a, b, c, d = (number << 16 for number in matrix)
    video = remuxed(
        numbered_video(50), edit=lambda stream: stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 1 << 30])
    )
    files = {"a.csv": filmed(50, 30, (400, 30)), "a.mp4": video}
    assert "unrotated_pixels = true" in prepare(files, status=status, **stated, frame_size=SIZE)
    assert "unrotated_pixels = true" in cli("check", "clips", status=status)
    assert "unrotated_pixels = true" not in prepare({}, **stated, frame_size=SIZE, unrotated_pixels=True)
    # The joints are in the stored picture's top right corner, which a player shows at the bottom.
    picture = preview.preview(Manifest.open(cache, "clips"), "a", 20)[52:772]
    assert np.argwhere((picture == preview.RIGHT).all(axis=2))[:, 0].min() > 550
