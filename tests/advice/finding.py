"""Finds every command that Parley's source advises, and fills in its blanks.

Advice is spelled out in a string, built by `command_lines` or one of its wrappers, or a `Fix`.
"""

import ast
import re
import shlex

from parley_client.cli.commands import COMMANDS
from parley_client.cli.output import Output
from parley_client.cli.parser import parser_for
from parley_client.text.command_lines import command, flag
from tests.support import REPOSITORY

# The values that the scenes make true: by a blank, or by the last name in an expression.
VALUES = {
    **dict.fromkeys(["CHANNEL", "channel", "channels", "name"], "c"),
    **dict.fromkeys(["ROLE", "role", "_role"], "b"),
    **dict.fromkeys(["RUN", "run", "taken"], "r"),
    **dict.fromkeys(["BRANCH", "branch"], "fix"),
    **dict.fromkeys(["wake", "harness.name"], "pi"),
    "_example": "b=pi",
    **dict.fromkeys(["SEQ", "seq", "task", "goal_seq"], "1"),
}
# By an option's name in Python, where its value is not written out.
OPTIONS = {
    **dict.fromkeys(["role", "sid"], "b"),
    **dict.fromkeys(["to", "sender"], "a"),
    **dict.fromkeys(["reply_to", "done", "offset", "limit"], "1"),
    **dict.fromkeys(["max_bytes", "max_chars"], "8000"),
    "last_seen": "0",
    "text": "Hello",
    **dict.fromkeys(["gate", "check"], "true"),
    "scope": "new",
    "channel": "c",
    "agent": "pi",
    "wake": "never",
}
# What each wrapper's own keywords are added to.
WRAPPERS = {
    **dict.fromkeys(["recv", "recv_line", "line"], "recv c --as b --last-seen 0"),
    "join_line": "join c --as b --wake never",
}
# Strings that hold the word, but advise nothing. By file, a pattern for what follows the word.
NOT_ADVICE = {
    "admin/doctor/__init__.py": r"\{__version__",
    "board/prompts.py": "channel",
    "bridges/mcp/server.py": "recv$",  # It speaks of the command that a notice holds.
    "cli/admin/completion.py": "",  # Shell scripts, which their own tests run.
    "cli/admin/connect.py": "connect$",
    "cli/admin/demo.py": r"\{command",
    "cli/main.py": r"\{run.words",
    "cli/overview.py": r"\{near|COMMAND",
    "cli/parser.py": r"\{words",
    "harnesses/claude/setup.py": r"\{each",
    "harnesses/codex/setup.py": r"\{'",
    "harnesses/configuring/layers.py": r"\{command|\{name",
    "harnesses/configuring/rules.py": r"\(",
    "harnesses/opencode/settings.py": r"\{command|\*",
    "harnesses/opencode/setup.py": r"\{command",
    "harnesses/qwen/approval.py": r"\{each|\{command",
    "harnesses/qwen/settings.py": r"\)",
    **dict.fromkeys(["lane/git/hooks.py", "lane/git/linear.py", "lane/policy.py"], "lane$"),
    **dict.fromkeys(["lane/pulls/offers.py", "lane/requeueing.py"], "lane$"),
    "lane/git/moves.py": "lane: land",
    "lane/pulls/texts.py": "lane: (begin|end)",
    "team/briefing.py": "(lane|recv)$",
    "team/errands/caller.py": "(team|lane)$",
    "team/workspaces.py": "team$",
    "text/escaping.py": "#|·",
}
# Calls whose command comes from elsewhere: a `Fix`, or the caller of a wrapper.
RELAYS = (
    "cli/invocation.py",
    "cli/task_notes.py",
    "text/command_lines.py",
    "transport/link.py",
    "work.py",
)

_SPELLED = re.compile(r"(?<![\w./-])parley (.+?)(?=[`\"(,\n]|\.(?:\s|$)|$)")


def advice():
    """Each command line, without `parley`, with the places that give it."""
    found = {}
    for path in sorted(REPOSITORY.glob("parley*/**/*")):
        file = path.relative_to(REPOSITORY).as_posix().removeprefix("parley_client/")
        if path.suffix in (".py", ".md"):
            for line in advice_in(file, path.read_text("utf-8")):
                found.setdefault(line, []).append(file)
    return found


def advice_in(file, source):
    if file.endswith(".md"):
        yield from _spelled(file, source)
        return
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    parts = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    if file == "text/command_lines.py":
        own.remove("command")
    for node in nodes:
        if isinstance(node, ast.Call):
            if ast.unparse(node.func) not in own:  # Others have a function `command` too.
                yield from _built(file, node)
        elif node not in docstrings and node not in parts:
            yield from _spelled(file, _text_of(node))


def _text_of(node):
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return "".join(_text_of(each) or f"{{{ast.unparse(each.value)}}}" for each in parts)
    return ""


def _spelled(file, text):
    for line in _SPELLED.findall(text):
        if file not in NOT_ADVICE or not re.match(NOT_ADVICE[file], line):
            words = re.findall(r"\{.*?\}|\S+", line)
            yield " ".join(_filled(w) if w[0] == "{" or w.isupper() else w for w in words)


def _filled(blank):
    """One that `VALUES` lacks stays, so that its command fails."""
    names = [blank.strip("{}"), *reversed(re.findall(r"\w+", blank))]
    return next((VALUES[name] for name in names if name in VALUES), blank)


def _built(file, call):
    name = ast.unparse(call.func)
    short = name.rpartition(".")[2]
    keywords = {each.arg: each.value for each in call.keywords if each.arg}
    if name in ("command", "command_lines.command") and call.args:
        if isinstance(call.args[0], ast.Constant):
            positionals = [_filled(ast.unparse(each)) for each in call.args[1:]]
            if call.args[0].value.startswith("board"):  # There, a name is a run's.
                positionals = ["r" if each == "c" else each for each in positionals]
            yield _line(call.args[0].value, positionals, keywords, is_relayed=file in RELAYS)
        else:
            assert file in RELAYS, f"{file}: cannot tell which command this is: {ast.unparse(call)}"
    elif short in WRAPPERS and re.match(r"(command_lines|run|self|self\._run|reader)\.\w+$", name):
        words, *given = shlex.split(WRAPPERS[short])
        yield " ".join([words, *given, *_line(words, [], keywords).split()[1:]])
    elif name == "Fix" and len(call.args) == 3 and file not in RELAYS:
        words, arguments = call.args[2].value, _keys(call.args[1])
        positionals = ["c"] if arguments.pop("channel", None) or words == "join" else []
        yield _line(words, positionals, arguments, is_relayed=True)


def _keys(node):
    dictionaries = [each for each in ast.walk(node) if isinstance(each, ast.Dict)]
    return {
        k.value: v for each in dictionaries for k, v in zip(each.keys, each.values, strict=True)
    }


def _line(words, positionals, keywords, *, is_relayed=False):
    declared = parser_for(words, Output(json=False)).declared if words in COMMANDS else []
    switches = {name for each in declared if each.nargs == 0 for name in each.option_strings}
    values = {name: flag(name) in switches or OPTIONS.get(name, name) for name in keywords}
    # These are added on the way out, as the tests of what is really printed show.
    if is_relayed and words == "join":
        values |= {"role": "b", "wake": "never"}
    elif is_relayed and words == "recv":
        values["last_seen"] = 0
    elif is_relayed and words == "send" and "text" not in values:
        values |= {"ack": 1, "text": "Mine"}
    return command(words, *positionals, **values).removeprefix("parley ")
