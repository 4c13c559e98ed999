"""Peak memory of `prepare pku` on a zipped 1080p video of 30 seconds and on one of 5 minutes.

Arguments are passed on, as in `--detector yolov5n.pt --input-px 64`.
"""

import io
import os
import subprocess
import sys
import tempfile
import zipfile
from itertools import cycle
from pathlib import Path

import av
import numpy as np

from posecast.pipeline.synthetic.people import lower_oneself, random_stance
from posecast.pipeline.synthetic.scenes import draw_frames
from posecast.pipeline.vision.writing import video_bytes

POSECAST = Path(sys.executable).with_name("posecast")
LOOP = 48  # frames, a whole number of keyframe intervals


def write_download(path: Path, frames: int) -> None:
    """One short scene over and over, with enough grain for the bit rate of a real recording."""
    random = np.random.default_rng(0)
    stance = random_stance(random, 1)
    poses = lower_oneself(stance, True, random, LOOP)
    scene = video_bytes(f + random.integers(0, 8, f.shape, np.uint8) for f in draw_frames(poses, stance, True, random))
    video = path.with_name("0002-L.avi")
    with av.open(io.BytesIO(scene)) as source, av.open(video, "w") as long:
        stream = long.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux() if packet.size]
        for number, (content, is_keyframe) in zip(range(frames), cycle(packets)):
            packet = av.Packet(content)
            packet.stream, packet.time_base, packet.is_keyframe = stream, source.streams.video[0].time_base, is_keyframe
            packet.pts = packet.dts = number
            long.mux(packet)
    rows = np.resize(np.concatenate([poses, 0 * poses], axis=1), (frames, 150))
    with zipfile.ZipFile(path, "w") as archive:
        archive.write(video, video.name)
        with archive.open("0002-L.txt", "w") as text:
            np.savetxt(text, rows, "%.6f")


def main() -> None:
    subprocess.run([POSECAST, "fetch", "pku", *sys.argv[1:]], check=True)
    peaks = []
    for seconds in (30, 300):
        with tempfile.TemporaryDirectory() as folder:
            download = Path(folder, "pku.zip")
            write_download(download, 30 * seconds)
            process = subprocess.Popen(
                [POSECAST, "prepare", "pku", "--cache", folder, "--raw", download, *sys.argv[1:]]
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            peaks.append(usage.ru_maxrss / 1000)
            print(f"{seconds} s of video, {download.stat().st_size / 1e6:.0f} MB: peak memory {peaks[-1]:.0f} MB")
    print(f"ratio {peaks[1] / peaks[0]:.2f}")


if __name__ == "__main__":
    main()
