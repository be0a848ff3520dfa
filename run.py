"""Install octron-lab into .venv if need be, then run it. Needs nothing but Python 3.11 to 3.13.

python run.py demo      any octron-lab command and its arguments
python run.py test      the tests; further arguments go to pytest
python run.py install   only install, with the development tools
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def python(*arguments: str, quiet: bool = False) -> int:
    return subprocess.call([str(PYTHON), *arguments], stderr=subprocess.DEVNULL if quiet else None)


def pip(*arguments: str) -> None:
    command = [str(PYTHON), "-m", "pip", "install", "--no-compile", "--constraint", "constraints.txt", *arguments]
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr, env={**os.environ, "SAM2_BUILD_CUDA": "0"}):
        sys.exit("Installing failed; pip's message is above. Run the same command again to continue.")


def install(for_tests: bool) -> None:
    recipe = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")) + bytes(ROOT)
    done = VENV / f"installed-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if done.with_suffix(".dev").exists() or (done.exists() and not for_tests):
        return
    if not (3, 11) <= sys.version_info[:2] <= (3, 13):
        sys.exit(f"octron-lab needs Python 3.11, 3.12 or 3.13; this is {sys.version.split()[0]}.")
    print("Installing into .venv. The first time takes a few minutes.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    # sam2 is built from source against torch. In isolation, that build would download a second torch.
    pip("torch", "torchvision", "setuptools", "wheel")
    pip("--no-build-isolation", "sam2")
    pip("--editable", ".[dev]" if for_tests else ".")
    # pip would compile on one core, and the libraries' own tests too.
    python("-m", "compileall", "-qq", "-j0", "-x", r"site-packages.*[/\\]tests?[/\\]", str(VENV), quiet=True)
    if python("-c", "import cv2", quiet=True):  # A server with no desktop libraries.
        pip("--force-reinstall", "--no-deps", "opencv-python-headless")
    if for_tests and not (shutil.which("chromium") or shutil.which("chromium-browser")):
        python("-m", "playwright", "install", "chromium")
    (done.with_suffix(".dev") if for_tests else done).touch()


def main() -> int:
    command, *rest = sys.argv[1:] or ["app"]
    install(for_tests=command in ("test", "install"))
    if command == "install":
        return 0
    if command == "test":
        os.chdir(ROOT)
        return python("-m", "pytest", *(rest or ["--numprocesses=2", "--dist=worksteal"]))
    return python("-P", "-m", "octron_engine.cli", command, *rest)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
