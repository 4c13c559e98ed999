"""A recording's frames and 2D joints against its video."""

import numpy as np
import pytest
from formats import person, plain_csv
from made import numbered_video, stored

SIZE = [480, 270]


def filmed(count, rate, **columns):
    poses = person(np.arange(count) / rate)
    return plain_csv(np.dstack([poses, np.full((count, 6, 2), (240, 135))]), axes="xyzuv", **columns)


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
