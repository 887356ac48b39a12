import pytest

from parley_client.errors import ParleyError
from parley_client.harnesses.table import HARNESSES
from parley_client.repo import commands

ACCEPTED = """\
python -m pytest tests/parser -c pytest.ini
python3.12 -X dev check.py -c
pytest -k 'a and (b or c)' tests/test_x.py::test_y[1]
grep -q "a|b$" README.md
npm test -- install
npm run build
go test ./...
cargo test install
make check
pip check
pic --test
uv run pytest -k install
bundle exec rspec
bash -e scripts/check.sh -c
./check
pytest 'tests\\unit' -k '“a” – b' it’s.py
test -f README.md
git --no-pager diff --check
node --test tests/a.mjs
ruff check .""".splitlines()

REFUSED = {
    "shell syntax": [
        *("a && b", "a; b", "a | b", "a > f", "a < f", "a &", "a $(b)", "a `b`", "a $HOME"),
        *('a "$(b)"', "a ~/x", "a # why", "(a)"),
    ],
    "control character": ["a\nb", "a\0", "a \x1b[2J"],
    "U.00A0": ["make\xa0test"],
    "curly quote": ["pytest -k “a and b”", "pytest --deselect=‘x’", "pytest –k x"],
    "write paths with /": [r"pytest tests\unit", r".\.venv\Scripts\pytest"],
    "one inside the other": ["uv run" + " -a uv -/uv run" * 100, "py" + " -mpy" * 399],
    "left open": ["a 'b"],
    "empty": ["", "  ", "''"],
    "longer than": ["a " * 2000],
    "sets a variable": ["CI=1 pytest"],
    "sentence": ["Run the tests", "make sure it works", "verify output", "pytest passes."],
    "another command": ["env pytest", "/usr/bin/sudo x", "timeout 5 x", "xargs x", "uv run env x"],
    "needs a shell": ["cd src"],
    "inline code": [
        *("sh -c x", "bash -lc x", "bash -o pipefail -c x", "python3.11 -c x", "python -Bcx"),
        *("python -W ignore -c x", "node -e x", "node --eval=x", "perl -ne x", "ruby -e x"),
        *("php -r x", "python -", "deno eval x", "poetry run python -c x"),
    ],
    "network": ["curl x", "CURL.exe x", "ssh x", "gh pr create", "kubectl apply", "docker run x"],
    "changes files": ["rm -rf x", "/bin/mv a b", "sed -i x f", "find . -delete"],
    "install": [
        *("npx x", "uvx x", "pip3 install x", "python -m pip install x", "python -mpip install x"),
        *("npm ci", "npm --prefix a install", "npm exec x", "pnpm dlx x", "yarn", "go get x"),
        *("cargo publish", "make deploy", "npm run deploy:prod", "uv pip install x", "uv sync"),
        "uv run --with x pytest",
    ],
    "git": [
        *("git commit -m x", "git push", "git", "git -c alias.x=y status", "git reset --hard"),
        *("git diff --output=f", "git diff --ext-diff", "git grep -Ovi x", "git -C .. status"),
    ],
    "agent": [
        *("claude -p x", "pi -p fix", "/opt/bin/PI.exe -p fix", "uv run pi -p fix", "parley recv"),
        *("pnpm claude -p x", "yarn codex exec x", "claude.cmd -p x", "gemini -p x", "parleyd"),
        "python -m parley_client board run x",
        *(f"{harness.program} x" for harness in HARNESSES),
    ],
}


@pytest.mark.parametrize("text", ACCEPTED)
def test_ordinary_checks_are_accepted(text):
    assert commands.parse(text)[0] == text.split()[0]


def test_arguments_are_literal():
    assert commands.parse(" t '$(a); b' c\\ d *.py\r\n") == ["t", "$(a); b", "c d", "*.py"]


@pytest.mark.parametrize(("why", "text"), [(w, t) for w, all_ in REFUSED.items() for t in all_])
def test_refusals_say_why(why, text):
    with pytest.raises(ParleyError, match=f"is refused: .*{why}.* Give one program"):
        commands.parse(text)


def test_the_operator_may_install_but_gets_no_shell():
    assert commands.split("npm ci") == ["npm", "ci"]
    with pytest.raises(ParleyError, match="shell syntax"):
        commands.split("npm ci && npm run build")
