"""The examples in the docs run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from types import ModuleType, SimpleNamespace

import formats
import made
import numpy as np
import pytest
from manual import DOCS, blocks

from posecast.cache import Windows
from posecast.pipeline import prepare
from posecast.pipeline.datasets import DATASETS, DatasetKind
from posecast.pipeline.readers import READERS
from posecast.pipeline.stages.table import STAGES, StageKind
from posecast.train import evaluate, train
from posecast.train.models import MODELS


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
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1 << 40))  # for the whole sweep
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
WALKED = ["../README.md", "datasets.md", "training.md", "reports.md", "papers.md", "images.md", "pretrained.md"]
RUN_ELSEWHERE = ["shards", "own-data", "clusters", "forecasting", "skeletons", "formats", "own-model", "tutorial"]


def test_every_page_with_examples_is_run():
    with_examples = {page.name for page in DOCS.glob("*.md") if blocks(page.name, "(?:sh|python)")}
    assert with_examples <= {*WALKED, "architecture.md", *(f"{page}.md" for page in RUN_ELSEWHERE)}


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
    made.write(tmp_path, {"jump.bvh": formats.bvh_of(formats.person(np.arange(50) / 30) / 10)})
    if page in ("training.md", "reports.md", "images.md", "pretrained.md"):
        cli("prepare", "ntu", "--raw", "downloads")
        shutil.copytree(cache, "demo/shards")
    lines = [shlex.split(line.partition("&&")[0], comments=True) for line in "".join(blocks(page, "sh")).splitlines()]
    assert lines
    for program, *words in lines:
        if program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=DOCS.parent, check=True, capture_output=True)
        elif program != "pip" and words[0] != "fetch":  # that needs the network, and has tests of its own
            assert program == "posecast"
            cli(*words, *SHORTER.get(words[0], "").split())


def test_the_readmes_forecast():
    names = {"poses": made.walk(20)}
    exec(blocks("../README.md", "python")[0], names)
    assert names["future"].shape == (30, 25, 3)
    np.testing.assert_allclose(names["future"][2], made.walk(23)[-1], atol=0.03)


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {"", *(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings)}

    broken = []
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (target.suffix == ".md" and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []


def test_a_stage_a_reader_a_dataset_and_a_model_are_one_file_and_one_line_each(tmp_path, monkeypatch):
    speed, reader, lab, _ = modules = [ModuleType(name) for name in ("speed", "reader", "lab", "linear")]
    for module, code in zip(modules, blocks("architecture.md", "python"), strict=True):
        monkeypatch.setitem(sys.modules, f"posecast.train.models.{module.__name__}", module)
        exec(code, vars(module))
    monkeypatch.setitem(STAGES, "speed", StageKind(speed.stage, "Measure each joint's speed."))
    monkeypatch.setitem(READERS, ".json", reader.read_json)
    monkeypatch.setitem(DATASETS, "lab", DatasetKind(lab.dataset))
    monkeypatch.setitem(MODELS, "linear", "linear.Linear")

    speeds = {"train": 8, "val": 10, "test": 12}
    made.write(tmp_path / "lab", {f"{split}_01.npy": formats.npy(made.walk(50, mm)) for split, mm in speeds.items()})
    prepare(tmp_path, "lab", [tmp_path / "lab"])
    np.testing.assert_allclose(made.stored(tmp_path, "lab")["speed", "val_01", "speed"], 300, rtol=1e-3)
    run = train(tmp_path, "lab", tmp_path / "run", model="linear", options={"bias": True}, epochs=1)
    assert (run.parameters, evaluate(tmp_path, "lab", run)["windows"]) == (13 * 30, 9)

    stored = {"poses": made.walk().tolist(), "joints": list(made.JOINTS), "fps": 30}
    prepare(tmp_path, "clips", [made.write(tmp_path / "own", {"walk.json": json.dumps(stored).encode()})])
    assert len(Windows(tmp_path, "clips")) == 9
