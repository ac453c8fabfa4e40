"""Sets up a virtual environment beside this file, and works in it. It needs only Python.

python run.py lab           opens the chapters in JupyterLab
python run.py test          checks every part in about three minutes; further arguments go to pytest
python run.py test --all    runs every test and every chapter
python run.py ...           runs any other tinygrad-edu command, such as `doctor` or `train digits`
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
OLDEST_PYTHON = (3, 11)


def set_up(extra: str) -> None:
    """Installs once, and again when the requirements have changed or the checkout has moved."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extra}"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", flush=True)
    has_pip = PYTHON.exists() and shutil.which("pip", path=str(PYTHON.parent))
    if not has_pip and subprocess.call([sys.executable, "-m", "venv", str(ENVIRONMENT)]):
        sys.exit("Python could not make a virtual environment. On Debian or Ubuntu: sudo apt install python3-venv")
    if subprocess.call([str(PYTHON), "-m", "pip", "install", "--editable", f".[{extra}]"], cwd=ROOT):
        sys.exit("The installation failed; pip says why above. Check the network, and run this again.")
    stamp.write_text(wanted)


def main(arguments: "list[str]") -> int:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"This needs Python 3.11 or later, and is {sys.version.split()[0]}. Get it from python.org.")
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        return 0
    testing = arguments[0] == "test"
    set_up("test" if testing else "lab")
    command = ["pytest", *arguments[1:]] if testing else ["tinygrad_edu", *arguments]
    with subprocess.Popen([str(PYTHON), "-m", *command], cwd=ROOT if testing else None) as child:
        while True:
            try:
                return child.wait()
            except KeyboardInterrupt:  # The child gets it too, and may have a checkpoint to write.
                continue


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
