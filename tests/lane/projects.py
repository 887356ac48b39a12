"""Small projects of the shapes that make a worktree hard: editable Python, and an npm workspace."""

import json
import sysconfig
import venv

# An editable install as setuptools makes one for a src layout, but with nothing to download.
_BACKEND = """\
import os, zipfile

def build_editable(directory, *settings, **more):
    name = "shop-1-py3-none-any.whl"
    about = "Metadata-Version: 2.1\\nName: shop\\nVersion: 1"
    with zipfile.ZipFile(os.path.join(directory, name), "w") as wheel:
        wheel.writestr("shop.pth", os.path.abspath("src"))
        wheel.writestr("shop-1.dist-info/METADATA", about)
        wheel.writestr("shop-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("shop-1.dist-info/RECORD", "")
    return name

build_wheel = build_editable
"""
PYTHON = {
    ".gitignore": ".venv/\n__pycache__/\n.pytest_cache/\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n[build-system]\nrequires = []\n'
    'build-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": _BACKEND,
    "src/shop/__init__.py": "PRICE = 3\n",
    "tests/test_price.py": "import shop\n\n\ndef test_price():\n    assert shop.PRICE == 3\n",
}

NODE = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
    "packages/prices/package.json": json.dumps({"name": "@shop/prices", "version": "1.0.0"}),
    "packages/prices/index.js": "exports.tea = 3;\n",
    "packages/till/package.json": json.dumps({"name": "@shop/till", "version": "1.0.0"}),
    "packages/till/test.js": 'require("assert").equal(require("@shop/prices").tea, 3);\n',
}


def activate_editable(world, root):
    """The user's active environment, with our pip and pytest, and `root` installed as editable."""
    home = root / ".venv"
    venv.create(home, symlinks=True)
    [packages] = home.glob("lib/*/site-packages")
    (packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "shop.pth").write_text(str(root / "src"))
    for tool in ("pip", "pytest"):
        code = f"import runpy\nrunpy.run_module({tool!r}, run_name='__main__')\n"
        (home / "bin" / tool).write_text(f"#!{home}/bin/python\n{code}")
        (home / "bin" / tool).chmod(0o755)
    world.env |= {"VIRTUAL_ENV": str(home), "PATH": f"{home}/bin:{world.env['PATH']}"}
    world.env |= {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_OFFLINE": "1"}
    world.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return home


def link_workspace(root):
    """What `npm install` does for these packages."""
    (root / "node_modules/@shop").mkdir(parents=True)
    for name in ("prices", "till"):
        (root / "node_modules/@shop" / name).symlink_to(f"../../packages/{name}")
