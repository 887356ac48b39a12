import json

import pytest

from parley_client.repo import drafting, project_file
from tests.repo.shortcuts import init

PYPROJECT = """\
[project]
name = "shop"
[dependency-groups]
tests = ["pytest>=8", { include-group = "cover" }]
cover = ["coverage", { include-group = "tests" }]
"""
PYTHON = {"pyproject.toml": PYPROJECT, "tests/test_a.py": "", ".gitignore": ".venv/\n"}
VENV = "python3 -m venv .venv"
TESTED = json.dumps({"scripts": {"test": "mocha"}})
CI = "export CI=1 && "


@pytest.fixture
def drafted(tmp_path, monkeypatch):
    def draft(files, programs=("python3",)):
        monkeypatch.setattr(drafting.shutil, "which", lambda name: name in programs)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return project_file.parse(drafting.draft(tmp_path).text.encode())

    init(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return draft


def commands(found):
    return {name: str(it) for name, it in found.checks.items()}, list(map(str, found.setup))


@pytest.mark.parametrize(
    ("files", "checks", "setup"),
    [
        (
            PYTHON | {"uv.lock": ""},
            {"test": ".venv/bin/python -m pytest"},
            [VENV, ".venv/bin/pip install -e . 'pytest>=8' coverage pytest"],
        ),
        (
            {"requirements.txt": "pytest", "test_a.py": ""},
            {"test": ".venv/bin/python -m pytest"},
            [
                VENV,
                "echo '*' > .venv/.gitignore",
                ".venv/bin/pip install -r requirements.txt pytest",
            ],
        ),
        ({"tests/test_a.py": "TestCase"}, {"test": "python3 -m unittest discover -s tests"}, []),
        (
            {"package.json": "\ufeff" + TESTED, "yarn.lock": "", ".yarnrc.yml": ""},
            {"test": CI + "yarn run test"},
            ["yarn install --immutable"],
        ),
        (
            {
                "package.json": '{"scripts": {"test": "echo Error: no test specified"}}',
                "pnpm-lock.yaml": "",
                "pnpm-workspace.yaml": "packages:\n  - 'apps/*'\n  - '!apps/old'\n",
                **{f"{it}/package.json": TESTED for it in ('apps/a "b"', "apps/old", "other")},
            },
            {"test-a-b-": f"cd 'apps/a \"b\"' && {CI}pnpm run test"},
            ["pnpm install --frozen-lockfile"],
        ),
        (
            {
                "package.json": json.dumps(
                    {"workspaces": ["p/*"], "scripts": {"build": "x", "postinstall": "degit a/b"}}
                ),
                "package-lock.json": "",
                "p/a/package.json": TESTED,
            },
            {"test-a": CI + "npm run build && cd ./p/a && npm run test"},
            ["npm ci --ignore-scripts"],
        ),
        (
            {"Cargo.toml": "", "Cargo.lock": "", "go.mod": "", "Makefile": "test:\n"},
            {"test": "cargo test --workspace --locked", "go": "go test ./..."},
            [],
        ),
        ({"Makefile": "test := 1\ncheck: all\n"}, {"check": "make check"}, []),
        ({"package.json": "[", "pyproject.toml": "["}, {}, []),
    ],
)
def test_the_draft_follows_the_repository(drafted, files, checks, setup):
    assert commands(drafted(files)) == (checks, setup)


def test_uv_is_used_where_it_is_installed(drafted):
    assert commands(drafted(PYTHON | {"uv.lock": ""}, ["uv"])) == (
        {"test": "uv run --frozen --group tests python -m pytest"},
        ["uv sync --frozen --group tests"],
    )


def test_ignored_env_files_are_copied_but_not_those_of_production(drafted):
    names = (".env", "api/.env.test", ".env.production", "node_modules/a/.env", "api/main.c")
    found = drafted({".gitignore": ".env*\nnode_modules\n", **dict.fromkeys(names, "")})
    assert found.copy == [".env", "api/.env.test"]


def test_init_writes_once_and_says_what_comes_next(world, agents, project):
    project.write("Makefile", "test:\n")
    file = project.path / "parley.toml"
    shown = world.run("board", "init", "--dry-run", cwd=project.path / "src").out
    assert "claude" in shown
    assert not file.exists()
    said = world.run("board", "init", cwd=project.path / "src").out
    assert "check:test  make test" in said
    assert file.read_text() == shown
    advice = next(line for line in said.splitlines() if "git " in line)
    world.spawn("sh", "-c", advice, cwd=project.path / "src").finish()
    assert list(project_file.read(project.path).checks) == ["test"]
    file.write_text("mine")
    assert world.refusal("board", "init", cwd=project.path)["code"] == "project_file_exists"
    assert file.read_text() == "mine"
