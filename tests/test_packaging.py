"""What a user installs works by itself, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import REPOSITORY, World

pytestmark = pytest.mark.slow

# Read on import, before HOME is replaced: pip needs the user's configuration to reach an index.
PIP_ENV = {
    name: value
    for name, value in os.environ.items()
    if name in ("PATH", "HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_CACHE_HOME")
    or name.startswith(("PIP_", "SSL_", "REQUESTS_"))
    or name.lower().endswith("_proxy")
}


def call(*command, cwd, env=PIP_ENV):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def pip(*arguments, cwd):
    call(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, cwd=cwd)


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree's sources, so that uncommitted changes are tested too."""
    copy = tmp_path / "source"
    for name in ("parley_client", "parleyd", "systemd", "launchd"):
        ignore = shutil.ignore_patterns("*.pyc")
        shutil.copytree(REPOSITORY / name, copy / name, symlinks=True, ignore=ignore)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


def install_and_use(requirement, source, tmp_path, *, borrow_dependencies=False):
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    if borrow_dependencies:
        # A directory named here has its own .pth files ignored, and with them the checkout.
        packages = sysconfig.get_path("purelib", vars={"base": venv})
        Path(packages, "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip("--python", venv / "bin/python", "install", "--no-compile", requirement, cwd=tmp_path)
    shutil.rmtree(source)
    for package in ("parley_client", "parleyd"):
        assert list(venv.glob(f"lib/*/site-packages/{package}/py.typed"))
    for template in ("systemd/parleyd.service", "launchd/parleyd.plist"):
        (shipped,) = venv.glob(f"lib/*/site-packages/**/{os.path.basename(template)}")
        assert shipped.read_text() == (REPOSITORY / template).read_text()
    for route in ("never", "require"):
        world = World(tmp_path / route, programs=venv / "bin")
        world.env["PARLEY_DAEMON"] = route
        try:
            if route == "require":
                assert str(venv) in shell(world, "parley daemon install --dry-run")
                shell(world, "parley daemon start")
            else:
                set_up_harnesses(world)
            quick_start(world)
        finally:
            world.close()


def shell(world, line):
    return world.spawn("sh", "-c", line).finish().out


def set_up_harnesses(world):
    for harness, path in (("pi", ".pi/agent/extensions"), ("opencode", ".config/opencode/plugins")):
        world.run("setup", harness, "--yes")
        assert str(world.programs / "parley") in (world.home / path / "parley.js").read_text()


def quick_start(world):
    def parley(command, arguments):
        return shell(world, f"parley {command} review-xyzab {arguments}")

    assert "Channel" in shell(world, "python -c 'from parley_client import *; print(Channel)'")
    parley("join", "--as author --wake never")
    parley("join", "--as reviewer --wake never")
    assert parley("members wait", "reviewer") == "reviewer\tsid=reviewer\twake=never\n"
    assert parley("send", "--as author --to reviewer --expect-new -m 'Have a look.'") == "1\n"
    assert parley("recv", "--as reviewer --last-seen 0").endswith("→ reviewer\nHave a look.\n")
    assert parley("send", "--as reviewer --to author -m 'Looks good.'") == "2\n"
    assert parley("send", "--as reviewer --broadcast -m Done.") == "3\n"
    lines = parley("recv", "--as author --last-seen 1 --wait").splitlines()
    assert lines[1::3] == ["Looks good.", "Done."]


def test_a_wheel_runs_the_quick_start(source, tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", "dist", source, cwd=tmp_path)
    (wheel,) = tmp_path.glob("dist/parleyd-*-py3-none-any.whl")
    install_and_use(wheel, source, tmp_path)


def test_an_install_from_git_runs_the_quick_start(source, tmp_path):
    env = {"PATH": PIP_ENV["PATH"], "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    # As in a ZIP archive, or a checkout without symbolic links: each is a file naming its target.
    for link in [path for path in source.rglob("*") if path.is_symlink()]:
        target = os.readlink(link)
        link.unlink()
        link.write_text(target)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        call(*git, *arguments, cwd=source, env=env)
    # The wheel's test shows that the declared dependencies are enough.
    install_and_use(f"git+{source.as_uri()}", source, tmp_path, borrow_dependencies=True)
