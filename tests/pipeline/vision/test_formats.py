"""Videos as phones and editors write them: tagged, stretched, in HDR or in Matroska."""

import io
from dataclasses import replace
from fractions import Fraction

import av
import made
import numpy as np
import pytest
from made import numbered_video, write
from videos import opened, remuxed

from posecast.pipeline.datasets import ntu, pku
from posecast.pipeline.sources.raw import DamagedInputError
from posecast.pipeline.vision.frames import Orientation
from posecast.pipeline.vision.writing import video_bytes

FIRST = np.array([0])
# Display matrices as (a, b, c, d), and what a player makes of the stored picture.
TAGS = {
    "90": ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
    "180": ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
    "270": ((0, -1, 1, 0), np.rot90),
    "mirrored": ((-1, 0, 0, 1), np.fliplr),
    "flipped": ((1, 0, 0, -1), np.flipud),
    "transposed": ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
}


def sized(width, height, **facts):
    return replace(ntu.dataset(), frame_size=(width, height), **facts)


def quarters():
    """320x192, with another grey in each quarter."""
    return np.kron(np.array([[30, 90], [150, 210]], np.uint8)[..., None], np.ones((96, 160, 3), np.uint8))


def tagged(a, b, c, d):
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    return remuxed(video_bytes([quarters()], "libx264", "mp4"), edit=lambda stream: stream.set_display_matrix(matrix))


def flat(luma, pixel_format="yuv420p", **tags):
    """One lossless grey frame with these colour tags."""
    frame, content = av.VideoFrame(64, 36, pixel_format), io.BytesIO()
    kind, middle = (np.uint16, 512) if "10" in pixel_format else (np.uint8, 128)
    for plane, value in zip(frame.planes, (luma, middle, middle), strict=True):
        np.frombuffer(plane, kind)[:] = value
    with av.open(content, "w", "matroska") as file:
        stream = file.add_stream("ffv1", rate=30, width=64, height=36, pix_fmt=pixel_format)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        for _ in range(50):
            file.mux(stream.encode(frame))
            frame.pts = None
        file.mux(stream.encode(None))
    return content.getvalue()


@pytest.mark.parametrize("tag", TAGS)
def test_a_tagged_video_looks_as_in_a_player(tag):
    matrix, shown = TAGS[tag]
    expected = shown(quarters())
    with opened(tagged(*matrix), sized(*expected.shape[1::-1]), length=1) as video:
        assert np.abs(video.image(next(video.frames(FIRST))).astype(int) - expected).mean() < 3
        assert "unrotated_pixels" in video.note
        assert (f"by {tag} degrees" if tag.isdigit() else "mirrored") in video.note


@pytest.mark.parametrize("tag", TAGS)
def test_unrotated_pixels_place_the_box_in_the_stored_picture_and_the_crop_is_upright(tag):
    matrix, shown = TAGS[tag]
    with opened(tagged(*matrix), sized(320, 192, unrotated_pixels=True), length=1) as video:
        crop = video.cut(next(video.frames(FIRST)), np.array([140, 56, 220, 136]))
        assert np.abs(crop.astype(int) - shown(quarters()[56:136, 140:220])).mean() < 3


def test_a_frame_size_of_the_stored_picture_is_refused_with_the_rotation():
    message = "192x320.*not 320x192.*by 90 degrees.*unrotated_pixels = true"
    with pytest.raises(DamagedInputError, match=message), opened(tagged(*TAGS["90"][0]), sized(320, 192), length=1):
        pass


@pytest.mark.parametrize("number", range(8))
def test_a_box_found_in_the_upright_picture_goes_back_to_the_stored_one(number):
    turn, stored = Orientation(*(bool(number >> bit & 1) for bit in range(3))), np.zeros((20, 30))
    stored[2:7, 4:13] = 1
    rows, columns = np.nonzero(turn.apply(stored))
    found = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    assert turn.undo(found, turn.size((30, 20))).tolist() == [[4, 2, 13, 7]]


@pytest.mark.parametrize(("frame_size", "centre"), [((320, 180), 200), ((160, 180), 100)], ids=["shown", "stored"])
def test_a_square_stays_square_where_pixels_are_not(frame_size, centre):
    image = np.zeros((180, 160, 3), np.uint8)
    image[70:110, 90:110] = 255  # 40 px wide once it is stretched
    stretch = lambda stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(2))  # noqa: E731
    with opened(remuxed(video_bytes([image], "libx264", "mp4"), edit=stretch), sized(*frame_size), length=1) as video:
        crop = video.cut(next(video.frames(FIRST)), np.array([centre - 40, 50, centre + 40, 130]))
    np.testing.assert_array_equal(crop[..., 0] > 128, np.pad(np.ones((40, 40), bool), 20))


@pytest.mark.parametrize(("transfer", "white"), [(18, 721), (16, 573)], ids=["HLG", "PQ"])
def test_the_reference_white_of_hdr_is_white(transfer, white):
    """ITU-R BT.2408 puts it at 75% of the HLG signal and 58% of the PQ signal."""
    content = flat(white, "yuv420p10le", colorspace=9, color_primaries=9, color_trc=transfer, color_range=1)
    with opened(content, ntu.dataset(), length=50) as video:
        assert video.image(next(video.frames(FIRST))).min() > 225


def test_colours_that_cannot_be_converted_cost_only_their_video(cli, raw, encoder):
    files = made.ntu_files([made.TRAIN, made.TRAIN_2], videos=True) | {f"{made.TRAIN}_rgb.avi": flat(99, colorspace=8)}
    said = cli("prepare", "ntu", "--raw", write(raw, files), status=1)
    assert f"{made.TRAIN}_rgb.avi: its colours" in said
    assert cli("status", "ntu", "--json")["windows_with_features"]["train"] == 9


def test_matroska_gets_the_tolerance_unless_frames_are_missing_from_its_middle():
    film = numbered_video(602, (96, 54), container="matroska")
    with opened(film, pku.dataset(), length=600) as video:
        assert video.numbers.tolist() == list(range(600))
    holed = remuxed(film, "matroska", keep=lambda number: number != 11)
    with pytest.raises(DamagedInputError, match="601 frames"), opened(holed, pku.dataset(), length=600):
        pass
