"""The examples in the docs run."""

import shlex
import shutil
import subprocess

import made
import numpy as np
import pytest
from manual import DOCS, blocks


def test_reading_shards(cli, raw, tmp_path, monkeypatch, capsys):
    cli("prepare", "ntu", "--raw", made.write(raw, made.ntu_files()))
    monkeypatch.chdir(tmp_path)
    for code in blocks("shards.md", "python"):
        exec(code)
    printed = capsys.readouterr().out
    assert f"(12, 22, 3) (30, 22, 3) {made.TRAIN} 11 drink water" in printed
    assert f"{made.VAL} (50, 22, 3)" in printed


def test_from_own_files_to_a_trained_model(cli, tmp_path, monkeypatch):
    names = ["spine_base", "head", "left_hand", "right_hand", "left_foot", "right_foot"]
    joints = np.array([made.JOINTS.index(name) for name in names])
    files = {f"s{n}_reach_1.npz": made.npz_bytes(positions=made.walk(50, n)[:, joints]) for n in (2, 3, 4)}
    files["s1_reach_1.csv"] = made.csv_text(made.walk()[:, joints], ["hips", *names[1:]])
    made.write(tmp_path / "recordings", files | {"clips.toml": blocks("own-data.md", "toml")[0].encode()})
    monkeypatch.chdir(tmp_path)
    for line in blocks("own-data.md", "sh")[0].splitlines():
        said = cli(*shlex.split(line.replace("--minutes 10", "--epochs 1"))[1:])
    assert "clips test, protocol all: 9 windows" in said


def test_the_site_file_and_the_commands_for_clusters(cli, tmp_path, monkeypatch, encoder):
    monkeypatch.setenv("PATH", str(tmp_path))  # no Slurm
    monkeypatch.chdir(made.write(tmp_path, {"slurm.toml": blocks("clusters.md", "toml")[0].encode()}))
    made.write(tmp_path / "downloads", made.ntu_files(videos=True))
    submitting, in_parts, _ = blocks("clusters.md", "sh")
    for line in in_parts.splitlines():
        cli(*line.split()[1:])
    said = [cli(*line.split()[1:], "--dry-run") for line in submitting.splitlines() if "submit" in line]
    assert "nothing to submit" in said[0]
    assert all("--time=24:00:00" in script for script in said[2:])
    assert "--array=1-16" in said[3]


SHORTER = {"train": "--steps 1", "sweep": "--steps 1 --part 1/99"}
# A page's other examples are run by the tests above, and by those of forecasts and of torchrun.
WALKED = ["../README.md", "datasets.md", "training.md", "reports.md", "papers.md"]


def test_every_page_with_examples_is_run():
    with_examples = {page.name for page in DOCS.glob("*.md") if blocks(page.name, "(?:sh|python)")}
    assert with_examples <= {*WALKED, "shards.md", "own-data.md", "clusters.md", "forecasting.md"}


@pytest.mark.parametrize("page", WALKED)
def test_the_commands_on_a_page_run_in_their_order(page, cli, cache, tmp_path, monkeypatch, encoder):
    """On tiny downloads and for one step. Of a make target, only its recipe is looked up."""
    second = {name.replace("A001", "A002"): content for name, content in made.ntu_files(videos=True).items()}
    files = made.ntu_files(videos=True) | second  # shuffled images need two clips in each split
    made.write(tmp_path / "downloads", files)
    for part, suffix in {
        "skeletons_s001_to_s017": "1.skeleton",
        "skeletons_s018_to_s032": "2.skeleton",
        "rgb_s001": "avi",
    }.items():
        made.write_zip(tmp_path / f"nturgbd_{part}.zip", {name: files[name] for name in files if name.endswith(suffix)})
    made.write_zip(tmp_path / "h3.6m.zip", made.h36m_files())
    made.write(tmp_path, {"grid.toml": blocks("reports.md", "toml")[0].encode()})
    monkeypatch.chdir(tmp_path)
    if page in WALKED[2:4]:
        cli("prepare", "ntu", "--raw", "downloads")
        shutil.copytree(cache, "demo/shards")
    lines = [shlex.split(line.partition("&&")[0], comments=True) for line in "".join(blocks(page, "sh")).splitlines()]
    assert lines
    for program, *words in lines:
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=DOCS.parent, check=True, capture_output=True)
        elif program != "pip":
            assert program == "posecast"
            cli(*words, *SHORTER.get(words[0], "").split())
