"""An installed lesionlab: the wheel of the tracked files, or the environment in LESIONLAB_ENV."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.running import ROOT


@pytest.fixture(scope="session")
def tracked():
    listed = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    return [Path(name) for name in listed if (ROOT / name).exists()]


@pytest.fixture(scope="session")
def environment(tracked, tmp_path_factory):
    if given := os.environ.get("LESIONLAB_ENV"):
        return Path(given).absolute()
    source, folder = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("environment")
    for file in tracked:  # a build in the checkout would litter it, and could ship its litter
        (source / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / file, source / file)
    pip, alone = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *alone, "--no-build-isolation", "."], cwd=source, check=True)
    venv.create(folder, symlinks=True)
    (wheel,) = source.glob("*.whl")
    subprocess.run([*pip, "--python", folder / "bin/python", "install", *alone, wheel], check=True)
    # The dependencies are borrowed. Python reads no .pth file in a folder that is added like this,
    # so the editable project does not come with them.
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder
