"""The package as it is installed and started."""

import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib import metadata
from pathlib import Path

import grimp
import made
import pytest

from posecast.cli import main

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_source_folder_is_packaged():
    listed = PROJECT["tool"]["setuptools"]["packages"][1:]
    tops = [path for path in ROOT.iterdir() if (path / "__init__.py").exists()]
    folders = {file.parent.relative_to(ROOT) for top in tops for file in top.rglob("*.py")}
    assert sorted(listed) == sorted(".".join(["posecast", *folder.parts]) for folder in folders)


def test_every_recipe_table_and_template_is_packaged():
    setuptools = PROJECT["tool"]["setuptools"]
    folders = {name: ROOT.joinpath(*name.split(".")[1:]) for name in setuptools["packages"]}
    del folders["posecast"]
    patterns = [
        (folder, pattern)
        for name, own in setuptools["package-data"].items()
        for folder in (folders.values() if name == "*" else [folders[name]])
        for pattern in own
    ]
    files = {file for folder in folders.values() for file in folder.rglob("[!.]*") if file.is_file()}
    data = {file for file in files if file.suffix != ".py" and file.parent.name != "__pycache__"}
    assert data == {file for folder, pattern in patterns for file in folder.glob(pattern)}


def test_every_dependency_has_a_lower_and_an_upper_bound():
    lists = [PROJECT["project"]["dependencies"], *PROJECT["project"]["optional-dependencies"].values()]
    assert [line for lines in lists for line in lines if not re.match(r"[\w-]+>=[\d.]+,<\d", line)] == []


def test_there_is_one_opencv():
    """Its distributions overwrite each other's files."""
    assert len({each.name for each in metadata.distributions() if each.name.startswith("opencv")}) == 1


def test_help_and_the_skeleton_stages_import_no_torch_beside_a_users_own_train_py(raw, tmp_path):
    made.write(raw, made.ntu_files())
    made.write(tmp_path, {"train.py": b"raise SystemExit(1)", "cache/__init__.py": b"raise SystemExit(1)"})
    script = """
import sys
from posecast.cli import main
for words in (["--help"], ["train", "--help"], ["prepare", "ntu", "--raw", "raw"], ["status", "ntu"]):
    main(words, standalone_mode=False)
assert not {"torch", "timm", "cv2", "av"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "shards/ntu/default/manifest.json").exists()


@pytest.mark.parametrize("command", main.commands)
def test_every_command_has_an_example_and_a_make_target(cli, command):
    assert f"Example: posecast {command}" in " ".join(cli(command, "--help").split())
    said = subprocess.check_output(["make", "--dry-run", command], cwd=ROOT, text=True)
    assert f"posecast {command}" in said


def test_the_demo_finds_the_chair(cli, tmp_path):
    scores = cli("demo", "--out", tmp_path, "--json")
    plain, gated = scores["skeleton only"], scores["with the image gate"]
    assert "gated" in (tmp_path / "report/index.html").read_text()
    assert plain["fingerprint"] == gated["fingerprint"]
    assert gated["mpjpe"] < 0.7 * plain["mpjpe"] < 0.7 * plain["zero_velocity"]["mpjpe"]
    assert cli("status", "ntu", "--cache", tmp_path / "shards", "--json")["windows_dropped"]["missing joint"] == 6
    assert len(cli("explain", "ntu", "S001C001P001R001A008", "--cache", tmp_path / "shards", "--json")["bodies"]) == 2


def test_help_groups_the_commands_by_task_and_cuts_none_off(cli):
    said = cli("--help")
    assert said.index("Prepare data:") < said.index("  prepare ") < said.index("Train and compare models:")
    assert "..." not in said.partition("\n")[2]


@pytest.mark.parametrize(
    "words",
    ["evaluate ntu --run a --run b", "sweep controls --seed 0 --seed=1", "submit train ntu --model a --model b"],
)
def test_two_values_of_a_flag_that_takes_one_are_refused(cli, words):
    assert "takes one value" in cli(*words.split(), status=2)


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("posecast", exclude_type_checking_imports=True, cache_dir=None)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
    assert "posecast.train.trainer" in graph.modules
