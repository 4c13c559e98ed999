"""From recordings as they come to a trained run."""

import numpy as np
from formats import person, trc

from posecast.train.run import Run

QUICK = ("--model", "simlpe", "--blocks", 1, "--steps", 2)


def test_the_accad_zip_goes_to_a_report_with_one_line(prepare, cli, samples, tmp_path):
    prepare({"accad.zip": (samples / "accad/accad_male1_bvh.zip").read_bytes()}, units="cm")
    cli("train", "clips", "--out", tmp_path / "run", *QUICK)
    cli("report", tmp_path / "run", "--split", "val", "--out", tmp_path / "report")
    assert "simlpe" in (tmp_path / "report" / "index.html").read_text("utf-8")


def test_one_ten_minute_recording_gives_a_run_with_a_radius(prepare, cli, tmp_path):
    times = np.arange(600 * 30) / 30
    prepare({"take.trc": trc(person(times), decimals=1)})
    cli("train", "clips", "--out", tmp_path / "run", *QUICK)
    assert Run.open(tmp_path / "run").radius() is not None
