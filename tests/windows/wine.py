"""A Windows Python under Wine, in the test cache.

python -m tests.windows.wine install
python -m tests.windows.wine test [PYTEST ARGUMENTS]
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement

from tests.real.install import CACHE
from tests.support import REPOSITORY

VERSION = "3.12"
PYTHON = CACHE / f"windows-python-{VERSION}"

# Every file call is a round trip to Wine's server, which is three times as quick within one core.
# So each core gets a server of its own, and a share of the tests.
CORES = sorted(os.sched_getaffinity(0))[:2]

# pip goes by this machine's platform markers, so it misses what only Windows needs.
_TOOLS = ["cffi", "colorama", "pytest", "pytest-trio"]

_NO_TESTS = 5  # pytest's exit code, which one share of a few tests may well have.

# Wine 8 lacks the ioctl that trio asks for at start. It has no layered sockets to look beneath.
_TRIO_PATCH = """

def _get_underlying_socket(sock, *, which=None):
    return _handle(sock if isinstance(sock, int) else sock.fileno())
"""


def install():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    # pip would judge the markers by the platform that it runs on.
    wanted = [
        each.name + str(each.specifier)
        for each in map(Requirement, project["dependencies"])
        if not each.marker or each.marker.evaluate({"sys_platform": "win32"})
    ] + list(_TOOLS)
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{PYTHON}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _once(PYTHON, "", _install_python)
        site = PYTHON / "Lib/site-packages"
        _once(site, " ".join(wanted) + _TRIO_PATCH, lambda: _install_packages(site, wanted))
        (site / "parley.pth").write_text(f"Z:{REPOSITORY}\n")
        for shard in range(len(CORES)):
            _once(_prefix(shard), "", lambda shard=shard: _boot(shard))


def _once(directory, recipe, make):
    """The stamp is written last, so an interrupted install starts again."""
    stamp = directory / f"installed-{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    if not stamp.exists():
        print(f"Installing {directory}", flush=True)
        shutil.rmtree(directory, ignore_errors=True)
        make()
        stamp.touch()


def _install_python():
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", PYTHON]
    source = ["--platform", "win-64", "--override-channels", "--channel", "conda-forge"]
    subprocess.run([*create, *source, f"python={VERSION}"], check=True)
    shutil.rmtree(PYTHON / "lib", ignore_errors=True)  # To Wine, a second `Lib`.
    (PYTHON / "DLLs/_wmi.pyd").unlink()  # It crashes Wine 8, and `platform` does without it.


def _install_packages(site, wanted):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    with tempfile.TemporaryDirectory() as wheels:
        # It is pure Python, but an index may have only its source.
        subprocess.run([*pip, "wheel", "--no-deps", "-w", wheels, "jsonrpc-base"], check=True)
        target = ["--platform", "win_amd64", "--python-version", VERSION, "--target", site]
        options = ["--only-binary", ":all:", "--no-compile", "--find-links", wheels]
        subprocess.run([*pip, "install", *target, *options, *wanted], check=True)
    with (site / "trio/_core/_io_windows.py").open("a") as source:
        source.write(_TRIO_PATCH)


def _prefix(shard):
    return CACHE / f"windows-prefix-{shard}"


def _boot(shard):
    if wine(shard, "wineboot", "--init"):
        sys.exit(f"Wine could not set up {_prefix(shard)}.")


def test(arguments):
    listed = (REPOSITORY / "tests/windows/paths").read_text().splitlines()
    paths = " ".join(line for line in listed if not line.startswith("#"))
    pytest = [PYTHON / "python.exe", "-m", "pytest", "--quiet", "-o", f"testpaths={paths}"]

    def run(shard):
        return wine(shard, *pytest, f"--shard={shard}/{len(CORES)}", *arguments)

    with ThreadPoolExecutor() as pool:
        codes = set(pool.map(run, range(len(CORES))))
    return max(codes - {_NO_TESTS}, key=abs, default=_NO_TESTS)


def wine(shard, *command):
    """Run a Windows program, with no variable of ours, and end whatever it leaves running."""
    prefix = _prefix(shard)
    env = {
        "HOME": str(prefix),
        "LANG": "C.UTF-8",
        "PATH": os.defpath,
        "TZ": "UTC",
        "WINEDEBUG": "-all",
        # No downloads, no desktop menus, and no debugger to wait for after a crash.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=",
        "WINEPREFIX": str(prefix),
    }
    if command[0] != "wineboot":  # Every stat would ask it about the drive, doubling a call's time.
        env["WINEDLLOVERRIDES"] += ";winedevice.exe="
    prefix.mkdir(exist_ok=True)
    # A prefix has one server, and ending it would end another run's programs too.
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # Pipes, since Python cannot use every Unix file as a Windows stream.
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        pinned = ["taskset", "--cpu-list", str(CORES[shard])]
        # Debian's Wine has no preloader, so a heap at a random address now and then covers a page
        # that Windows needs, and that process fails to start.
        pinned += ["setarch", "--addr-no-randomize"]
        relay = None
        try:
            program = subprocess.Popen([*pinned, "wine", *command], env=env, **streams)
            relay = subprocess.Popen(["sed", "-u", f"s/^/[{shard}] /"], stdin=program.stdout)
            program.stdin.close()
            return program.wait()
        finally:
            subprocess.run(["wineserver", "--kill"], env=env)
            if relay:
                relay.wait()


if __name__ == "__main__":
    sys.exit(install() if sys.argv[1] == "install" else test(sys.argv[2:]))
