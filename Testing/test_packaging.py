"""What users install: the wheel, and the extension that CMake lays out."""

import json
import os
import re
import subprocess
import sys


def test_an_installed_wheel_finds_its_models_outside_the_checkout(root, phantom_file, tmp_path):
    def run(*command, **environment):
        options = {"cwd": tmp_path, "env": os.environ | environment, "capture_output": True}
        return subprocess.run(command, check=True, text=True, **options).stdout

    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", root)  # via the sdist
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)

    where = "from phnet.model.catalogue import find_model; print(find_model('abdomen'))"
    assert run(sys.executable, "-c", where, PYTHONPATH=str(site)).startswith(str(site))
    run(site / "bin/phnet", "segment", phantom_file, "-o", "out.nii", PYTHONPATH=str(site))
    assert (tmp_path / "out.nii").exists()
    for command in ("phnet-train", "phnet-evaluate", "phnet-ablate", "phnet-figure"):
        assert f"Usage: {command}" in run(site / "bin" / command, "--help", PYTHONPATH=str(site))


def test_the_extensions_three_descriptions_agree(root):
    cmake = dict(
        re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (root / "CMakeLists.txt").read_text())
    )
    s4ext = dict(re.findall(r"(?m)^(\w+) (.*)", (root / "PHNetSegment.s4ext").read_text()))
    entry = json.loads((root / "PHNetSegment.json").read_text())
    for key in ("category", "contributors", "depends", "description"):
        assert s4ext[key] == cmake[key.upper()]
    for key in ("homepage", "iconurl", "screenshoturls"):
        assert cmake[key.upper()].endswith(s4ext[key])
        assert (root / s4ext[key]).is_file()
    assert (entry["category"], entry["build_dependencies"]) == (s4ext["category"], ["PyTorch"])


def test_only_the_entry_point_lies_where_slicer_loads_modules(root):
    assert [path.name for path in (root / "PHNetSegment").glob("*.py")] == ["PHNetSegment.py"]


def test_the_readmes_python_example_runs(root, python, sample_file, tmp_path):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (root / "README.md").read_text())
    (tmp_path / "ct.nii.gz").symlink_to(sample_file)
    done = python("-c", example, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "organs.seg.nrrd").exists()
