"""Set-up and then `--remove` leave each byte as it was, in every shape that people write."""

import json
import tomllib

import pytest

from parley_client.harnesses.claude import setup as claude
from parley_client.harnesses.codex import setup as codex
from parley_client.harnesses.configuring import Site
from parley_client.harnesses.configuring.documents import parse
from parley_client.harnesses.configuring.edits import edit
from parley_client.harnesses.opencode import setup as opencode
from tests.setup.helpers import CONFIG, OPENCODE, SETTINGS, save
from tests.setup.test_configs import STYLES

LISTS = [
    *("[]", "[ ]", "[\n]", '["/a"]', '[ "/a" , "/b" ]', '["/a",\n  "/b"]', '[\n  "/a"]'),
    *('[\n    "/a",\n    "/b"\n]', '[\n  "/a", "/b"  \n\n]', '[ "/a"\n, "/b"\n]', '["#], //"]'),
]
LOOSE_LISTS = [
    *('["/a",]', '[ "/a", ]', '[\n  "/a",\n]', '[\n  "/a"\n  ,\n]', "[ # none, ]\n]"),
    *('[\n  "/a" # it\'s, ]\n]', '[\n  "/a", # one\n  # "/b",\n]', '[\n  # "/b",\n]'),
]
ROOTS = "writable_roots"
TOML = [
    *(f"[sandbox_workspace_write]\n{ROOTS} = {each}\n" for each in LISTS + LOOSE_LISTS),
    *(f"[sandbox_workspace_write]\n{ROOTS}={each} # c\n\n\n[tui]\n" for each in LISTS[2:5]),
    *(f"sandbox_workspace_write = {{{each}}}\n" for each in ("", " ", "a.b=1", f" {ROOTS}=[] ")),
    f"sandbox_workspace_write . '{ROOTS}' = ['C:\\']\nmcp_servers.x.command = 'x'\n",
    '  [ "sandbox_workspace_write" ] # empty\n\n# Servers.\n[mcp_servers]\nx = { a = 1 }\n',
    "[sandbox_workspace_write]\nnetwork_access = true   \n[[hooks.Stop]]\n[[hooks.Stop]]\n",
    'a = """\n[mcp_servers.parley]\n\\"""""\nb = \'\'\'\n# \'\'\'\'\nc = 1979-05-27 07:32:00Z\n',
    'default_permissions = "p"\n[permissions.p.filesystem.":project_roots"]\n"." = "write"\n',
    'default_permissions = "p"\n[permissions.p]\nfilesystem."/a" = "read"\nextends = ":workspace"',
    'mcp_servers = {}\nshell_environment_policy.inherit = "core"\n',
    '[shell_environment_policy]\ninherit = "core"\ninclude_only = ["PATH"]\nset = { A = "b" }\n',
    "a = 1\r\nb = 2\n[sandbox_workspace_write]\r\nc = nan\r\n",
    *("", "\n", "# Nothing."),
]
JSON = [
    *(f'{{\n  "permissions": {{\n    "allow": {each}\n  }}\n}}\n' for each in LISTS),
    *("", " \n", "{}", "{ }\n", "{\n}\n", '{"permissions":{"allow":["Read"]},"sandbox":{}}'),
    '{\n\t"a": [1.0, 1e3, "\\u00e9\\/", "\\ud83d"],\n\n\t"permissions" : { "deny": [] }\n}',
]
JSONC = [
    *(f'{{\n  "a": {each.replace("# ", "// ")},\n}}\n' for each in LOOSE_LISTS[4:]),
    '// Mine.\n{\n  "permission": "ask" // always\n  /* "mcp": {\n } */\n}\n// The end.',
    '{"permission" /* a */ : /* b */ {"bash": "ask" /* c */ , /* d */}, "mcp": {/* none */}}',
    '{\n  "permission": {\n    "bash": {\n      "*": "ask", // "why"\n    },\n  },\n}\n',
    '{\n  "mcp": {\n    // "x": {},\n  },\n  "agent": {"build": {"permission": "ask"}}\n}\n',
    "// Only a comment.\n",
    *(
        f'{{"permission": {{"*": "ask", "bash": {{{each}}}}}}}'
        for each in ('"a":"deny"', ' "*":"ask","a":"deny" ', '\n  // Mine.\n  "a": "deny"\n')
    ),
]


class Edited:
    """One file, taken through set-up's edits with no command around them."""

    def __init__(self, world, harness, name, text):
        self.path, self.harness, self.record = save(world, name, text), harness, {}

    def set_up(self, store="/store", remove=False):
        files = self.harness.files(Site(f"{store}/parley", store))
        [file] = [each for each in files if each.path == str(self.path)]
        done = edit(file, self.record, remove=remove)
        self.record = json.loads(json.dumps(done.recorded))
        self.path.write_bytes(done.content)
        return done.content.decode()


@pytest.fixture(autouse=True)
def own_home(world, monkeypatch):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.setenv("PARLEY_HOME", str(world.store))


@pytest.mark.parametrize(
    ("harness", "name", "texts"),
    [(codex, CONFIG, TOML), (claude, SETTINGS, JSON), (opencode, OPENCODE + "c", JSONC)],
    ids=["toml", "json", "jsonc"],
)
@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
def test_also_after_the_store_has_moved(world, harness, name, texts, style):
    for text in map(style, texts):
        if "\r\r" in text:
            continue
        file = Edited(world, harness, name, text)
        first = file.set_up()
        characters = iter(first)
        assert "/store" in first and all(each in characters for each in text), first
        assert "/store" not in file.set_up("/moved")
        assert file.set_up(remove=True) == text, first


def test_what_was_written_meanwhile_stays_as_it_was_written(world):
    before = f'[sandbox_workspace_write]\n{ROOTS} = [\n  "/a"\n]\n'
    file = Edited(world, codex, CONFIG, before)
    later = '\n[projects."/p"]\ntrust_level = "trusted"\n'
    edited = file.set_up().replace('"/store"\n', '"/store",\n  "/b"\n')
    save(world, CONFIG, f"# New.\n{edited}{later}")
    assert file.set_up(remove=True) == "# New.\n" + before.replace('"/a"', '"/a",\n  "/b"') + later


def test_lines_that_were_added_meanwhile_may_have_other_line_ends(world):
    before, later = "a = 1\r\n[sandbox_workspace_write]\r\nb = 2\r\n", "[tui]\nc = 3\n"
    file = Edited(world, codex, CONFIG, before)
    save(world, CONFIG, file.set_up() + later)
    assert file.set_up(remove=True) == before + later


def test_a_comment_on_what_set_up_added_outlives_it(world):
    file = Edited(world, opencode, OPENCODE, '{\n  "permission": "ask"\n}\n')
    text = file.set_up().replace('"local",', '"local", // one')
    save(world, OPENCODE, text.replace('"*": "ask",', '"*": "ask", /* two */'))
    left = file.set_up(remove=True)
    assert "// one" in left and "/* two */" in left
    assert parse("left", left, comments=True) == {"permission": "ask"}

    file = Edited(world, codex, CONFIG, "a = 1\n")
    save(world, CONFIG, file.set_up().replace('"approve"', '"approve" # three\n# four'))
    left = file.set_up(remove=True)
    assert "# three" in left and "# four" in left and tomllib.loads(left) == {"a": 1}
