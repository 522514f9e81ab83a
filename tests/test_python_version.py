"""A Python that Hydra cannot run on is refused at install, by pip and by make."""

import shutil
import subprocess
import sys
import tomllib

from packaging.specifiers import SpecifierSet

from tests.running import ROOT

AS_IF_3_14 = "import sys; sys.version_info = (3, 14, 0); exec(sys.argv[2])"


def test_pip_is_told_the_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    allowed = SpecifierSet(project["requires-python"])
    assert [minor for minor in range(9, 20) if f"3.{minor}.1" in allowed] == [11, 12, 13]
    assert "3.14.0" not in allowed


def test_make_names_the_fix_before_it_installs_anything(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "newer.py").write_text(AS_IF_3_14)
    words = ["make", "install", f"PYTHON={sys.executable} newer.py"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert "needs Python 3.11 to 3.13. Choose one with: make PYTHON=" in done.stderr
    assert not (tmp_path / ".venv").exists()
