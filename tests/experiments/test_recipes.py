from made import write

from posecast.recipes.reading import merge_settings, recipe_settings


def test_a_datasets_table_and_the_flags_override_options_one_by_one(tmp_path):
    text = (
        b"[train]\nbatch-size = 4\noptions = {a = 1, b = 1, c = 1}\n[train.ntu]\noptions.b = 2\n[train.pku]\nseed = 9"
    )
    settings = recipe_settings(write(tmp_path, {"r.toml": text}) / "r.toml", "train", "ntu")
    assert merge_settings(settings, {"options": {"c": 3}}) == {"batch_size": 4, "options": {"a": 1, "b": 2, "c": 3}}


def test_a_misspelt_dataset_is_passed_on_to_be_refused(tmp_path):
    recipe = write(tmp_path, {"r.toml": b"[train.nut]\nseed = 9"}) / "r.toml"
    assert recipe_settings(recipe, "train", "ntu") == {"nut": {"seed": 9}}


def test_a_models_file_is_looked_for_beside_the_recipe(tmp_path):
    write(tmp_path, {"r.toml": b'[grid]\nmodel = ["a.py:Net", "b.py:Net", "a:Net", "tim"]', "a.py": b""})
    models = recipe_settings(tmp_path / "r.toml", "grid", "ntu")["model"]
    assert models == [f"{tmp_path / 'a.py'}:Net", "b.py:Net", "a:Net", "tim"]
