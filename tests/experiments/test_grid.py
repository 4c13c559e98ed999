"""Planning a sweep, without training."""

import made
import pytest
from made import write

from posecast.cache.manifest import Manifest
from posecast.core.errors import SettingsError
from posecast.experiments.grid import folder_name, read_sweep
from posecast.pipeline import prepare


@pytest.fixture
def plan(cache, raw, tmp_path):
    """Return the points of a built-in recipe, or of a recipe's text. The shards are planned, and have no features."""
    write(raw, made.ntu_files())

    def points(recipe, prepared_its_way=True, **given):
        if "[" in recipe:
            recipe = write(tmp_path, {"grid.toml": recipe.encode()}) / "grid.toml"
        sweep = read_sweep(recipe, "ntu", tmp_path / "runs")
        prepare(cache, "ntu", [raw], images=False, **sweep.preparation if prepared_its_way else {})
        return sweep.points(Manifest.open(cache, "ntu"), given)

    return points


@pytest.mark.parametrize(
    ("recipe", "variants", "runs"),
    [("paper-ntu", 20, 100), ("paper-pku", 20, 100), ("controls", 4, 12), ("fusion-demo", 3, 9)],
)
def test_built_in_recipes(plan, recipe, variants, runs):
    points = plan(recipe)
    assert (len({point.variant for point in points}), len({p.config.identity for p in points})) == (variants, runs)
    assert all(point.with_features for point in points)


def test_a_setting_goes_to_the_runs_that_can_take_it(plan):
    assert [point.folder.name for point in plan('[grid]\niaa = ["none", "p1"]\niaa_layers = [1, 2]')] == [
        "plain",
        "iaa=p1,iaa_layers=1",
        "iaa=p1,iaa_layers=2",
    ]
    names = [point.variant for point in plan("fusion-demo", seed=0)]
    assert names == ["fuse_images=False", "fuse_images=True", "fuse_images=True,control=shuffled-images"]
    assert all(point.config.options["range_output"] for point in plan("paper-ntu", model="msr-gcn"))
    assert len(plan("paper-ntu", model="traj-gcn")) == 50


@pytest.mark.parametrize(
    ("recipe", "given", "named"),
    [
        ('[train]\ndropout = 0.9\n[grid]\nmodel = ["simlpe"]', {}, "dropout"),
        ('[grid]\nmodel = ["simlpe", "traj-gcn"]', {"model": "simlpe", "dropout": 0.9}, "dropout"),
        ('[grid]\niaa = ["none"]\ncontrol = ["no-image"]', {}, "control"),
        ('[grid]\niaa = ["none"]', {"iaa_layers": 3}, "iaa.layers"),
        ('[grid]\niaa = ["p1"]', {"with_features": False}, "with.features"),
        ("[train]\nseed = 5\n[grid]\nseed = [0, 1]", {}, "seed stands under both"),
        ("[grid]\nsead = [0, 1]", {}, "sead"),
        ("[grid]\nseed = [0]\noptions.hiden = [1]", {}, "hiden"),
        ("[sweep]\nat_ms = [80]\n[grid]\nseed = [0]", {}, "80 ms"),
        ("[sweep]\nsplit = 'val'\n[grid]\nseed = [0]", {}, "split"),
        ("[sweep]\nactions = ['flying']\n[grid]\nseed = [0]", {}, "flying"),
        ("[grid]\nseed = 0", {}, "a list"),
        ("[grid]\noptions.width = [8, 16]", {"width": 8}, "width is given both"),
    ],
)
def test_a_setting_that_no_run_would_use_is_refused_by_name(plan, recipe, given, named):
    with pytest.raises(SettingsError, match=named):
        plan(recipe, **given)


def test_with_features_in_the_grid_is_honoured(plan):
    assert [point.with_features for point in plan("[grid]\nwith_features = [false, true]")] == [False, True]


def test_shards_that_were_prepared_another_way_are_refused(plan):
    with pytest.raises(SettingsError, match=r"--max-step-mm 500\.0, and the recipe needs 0"):
        plan("paper-ntu", prepared_its_way=False)


def test_an_own_model_and_its_options(plan, net_file):
    recipe = '[grid]\nmodel = ["code/my_model.py:Net", "simlpe"]\noptions.hidden = [2, 4]'
    points = plan(recipe)
    names = ["model=my_model.Net,hidden=2", "model=my_model.Net,hidden=4", "model=simlpe"]
    assert [point.folder.name for point in points] == names
    assert [point.config.options.get("hidden") for point in points] == [2, 4, None]
    assert [point.folder.name for point in plan(recipe, options={"hidden": 4})] == names[1:]
    assert [point.config.options["width"] for point in plan("[grid]\noptions.width = [8, 16]")] == [8, 16]
    (_, baseline) = plan('[grid]\nmodel = ["code/my_model.py:Net", "joint-mixer"]', options={"hidden": 2})
    assert baseline.config == plan("[grid]\nseed = [0]")[0].config
    write(net_file.parents[1], {"other/my_model.py": net_file.read_bytes()})
    with pytest.raises(SettingsError, match="would share the folder"):
        plan('[grid]\nmodel = ["code/my_model.py:Net", "other/my_model.py:Net"]')


def test_folder_names_are_safe_and_those_of_released_versions_stay():
    values = {"augment": "mirror+turn", "learning_rate": 1e-5, "residual": False}
    assert folder_name(values) == "augment=mirror+turn,learning_rate=1e-05,residual=False"
    values = {"model": r"C:\code\a.py:Net", "init": "../../runs/x", "options.sizes": [1, 2], "options.kind": 'a:*?"<|'}
    assert folder_name(values) == "model=a.Net,init=runs_x,sizes=1_2,kind=a"
    assert folder_name({"model": dict}) == "model=dict"
    long = {folder_name({"text": "é" * 300, "seed": seed}) for seed in (0, 1)}
    assert len(long) == 2 and all(len(name.encode()) < 255 for name in long)
