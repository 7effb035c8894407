"""What users install: the wheel, and the extension that CMake lays out."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest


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


# Slicer's two macros, which install the files that they are given and no others.
SLICER_MACROS = """
function(ctkMacroCompilePythonScript)
  cmake_parse_arguments(MY NO_INSTALL_SUBDIR "TARGET_NAME;SOURCE_DIR;DESTINATION_DIR;INSTALL_DIR"
                        "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    get_filename_component(folder ${file} DIRECTORY)
    install(FILES ${MY_SOURCE_DIR}/${file} DESTINATION ${MY_INSTALL_DIR}/${folder})
  endforeach()
endfunction()
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES" ${ARGN})
  ctkMacroCompilePythonScript(SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR} SCRIPTS ${MY_SCRIPTS}
    RESOURCES ${MY_RESOURCES} INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR})
endfunction()
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR qt-scripted-modules)
foreach(name USE_FILE EXTENSION_GENERATE_CONFIG EXTENSION_CPACK)
  set(Slicer_${name} ${CMAKE_CURRENT_LIST_DIR}/nothing.cmake)
endforeach()
"""
WITHOUT_A_COMPILER = """
cmake_minimum_required(VERSION 3.20)
project(Test NONE)
macro(project)
  set(PROJECT_SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR})
endmacro()
add_subdirectory("${ROOT}" extension)
"""
SEGMENT_IN_THE_PANEL = """
import pathlib, sys
import host
host.install()
from host import pythonqt
pythonqt.keep_settings_in("settings")
host.load_volume(pathlib.Path(sys.argv[1]))
panel = host.open_panel()
panel.models.choose(pathlib.Path(sys.argv[2]))
pythonqt.press(panel.ui.segmentButton)
host.settle(panel)
node = panel.ui.segmentationSelector.currentNode()
panel.logic.correct(node, "liver", remove=[(24, 6, 8)])
assert host.segment_at(node, (24, 6, 8)) == [] and "torch" not in sys.modules
import phnet_train.worker, psutil
print(psutil.Process(panel.logic.worker.process.pid).cwd())
print(panel.ui.modelSelector.itemData(0))
for name, module in list(sys.modules.items()):
    if name.lower().startswith("phnet"):
        print(module.__file__)
host.close_panel(panel)
"""


@pytest.fixture(scope="module")
def installed(root, tmp_path_factory):
    """The folder that Slicer loads the module from, as our CMake files lay it out."""
    folder = tmp_path_factory.mktemp("extension")
    (folder / "SlicerConfig.cmake").write_text(SLICER_MACROS)
    (folder / "CMakeLists.txt").write_text(WITHOUT_A_COMPILER)
    (folder / "nothing.cmake").touch()
    cmake = shutil.which("cmake", path=os.pathsep.join([sys.prefix + "/bin", *os.get_exec_path()]))
    for arguments in (
        ("-B", "build", f"-DROOT={root}", f"-DSlicer_DIR={folder}"),
        ("--install", "build", "--prefix", "installed"),
    ):
        subprocess.run([cmake, *arguments], cwd=folder, check=True)
    return folder / "installed" / "qt-scripted-modules"


def files_in(folder, pattern="**/*"):
    paths = (path for path in folder.glob(pattern) if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix() for path in paths}


def test_cmake_lists_every_shipped_file(root, installed):
    assert files_in(installed) == {
        *(files_in(root / "PHNetSegment") - {"CMakeLists.txt"}),
        *files_in(root / "training", "phnet_train/**/*"),
        *files_in(root, "Resources/**/*"),
    }


def test_the_module_works_from_the_installed_layout_without_loading_torch(
    root, installed, phantom_file, threshold_file, tmp_path
):
    done = subprocess.run(
        [sys.executable, "-c", SEGMENT_IN_THE_PANEL, phantom_file, threshold_file],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": f"{installed}{os.pathsep}{root / 'Testing'}"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert {line[: len(str(installed))] for line in done.stdout.splitlines()} == {str(installed)}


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
