"""docs/tutorial.md, from a wheel, in a Jupyter kernel, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import nbformat
from manual import DOCS, blocks
from nbclient import NotebookClient

NOT_SOURCE = shutil.ignore_patterns(".*", "tests", "docs", "build", "dist", "demo", "runs", "shards", "*.egg-info")


def test_the_tutorial(tmp_path, monkeypatch):
    source, site, work = (
        shutil.copytree(DOCS.parent, tmp_path / "source", ignore=NOT_SOURCE),
        tmp_path / "site",
        tmp_path / "work",
    )
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-w", tmp_path, source], check=True
    )
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl")], check=True)
    shutil.rmtree(source)

    kernel = {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"], "display_name": "wheel"}
    (tmp_path / "kernels/wheel").mkdir(parents=True)
    (tmp_path / "kernels/wheel/kernel.json").write_text(json.dumps(kernel))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("PYTHONPATH", str(site))
    checks = """
import json, sys
files = [module.__file__ for name, module in sys.modules.items() if name.partition(".")[0] == "posecast"]
print(json.dumps({"files": files, "result": result}))
"""
    cells = [nbformat.v4.new_code_cell(code) for code in (*blocks("tutorial.md", "python"), checks)]
    work.mkdir()
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=cells), kernel_name="wheel").execute(cwd=str(work))

    *_, compared, plotted, checked = (cell.outputs for cell in notebook.cells)
    found = json.loads("".join(output.text for output in checked))
    assert all(file.startswith(f"{site}{os.sep}") for file in found["files"])
    rows = {row["model"]: row for row in found["result"]["errors"]}
    assert {name: row["seeds"] for name, row in rows.items()} == {
        "Ours": 3,
        "Joint mixer": 3,
        "zero velocity": None,
        "constant velocity": None,
    }
    assert rows["Ours"]["MPJPE (mm)"]["mean"] < 0.9 * rows["zero velocity"]["MPJPE (mm)"]["mean"]
    assert not found["result"]["warnings"]
    assert "Ours" in "".join(output.get("text", "") for output in compared)
    assert "image/png" in plotted[-1].data
    assert (work / "poses.pdf").read_bytes().startswith(b"%PDF")
