"""Reads a command into the arguments that start it.

A command in `parley.toml` may be anything, and gets a shell if it needs one. Any other is one
executable and literal arguments. A contract's is also filtered: those refusals catch a plan that
went wrong. They contain nothing, since a test program can do anything.
"""

import os
import re
import shlex
from contextlib import suppress
from itertools import takewhile

import attrs

from parley_client.errors import ParleyError
from parley_client.harnesses.table import HARNESSES

# Far beyond any command that a person would review.
LONGEST = 2000
# Programs that start one another, as in `uv run python -m pytest`. Each can double our work.
_DEEPEST = 6

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_CONTROL = re.compile(r"[;&|<>()`$]|(?:^|\s)[#~]")
# What a word processor makes of quotes and hyphens. The program would get them as text.
_TYPOGRAPHIC = re.compile(r"(?:^|[\s=])[“”„‘’–—]")
_WILDCARD = re.compile(r"[*?[]")
# First words that mean something only to a shell.
_SHELL_WORDS = re.compile(r"[.:!]|cd|command|eval|exec|exit|export|set|type|ulimit|umask|unset")
_VERSION = re.compile(r"-?[\d.]*(\.(exe|cmd|bat))?$")

_AGENTS = (
    *(each.program for each in HARNESSES),
    *("parley", "parleyd", "parley_client", "build-it-out"),
    *("aider", "cursor-agent", "gemini"),  # Those that Parley has no row for.
)
_REFUSED_PROGRAMS = {
    "runs another command": "env sudo doas su xargs nohup setsid timeout nice ionice time watch "
    "exec eval command builtin source stdbuf chroot unshare nsenter flock script parallel busybox "
    "strace taskset caffeinate cmd powershell pwsh awk gawk mawk osascript",
    "needs a shell": "cd export set unset pushd if for while",
    "uses the network or a service": "curl wget ssh scp sftp rsync nc ncat netcat socat telnet ftp "
    "http https gh glab aws gcloud gsutil az kubectl helm docker docker-compose podman terraform "
    "tofu pulumi ansible ansible-playbook vercel netlify fly flyctl heroku wrangler firebase twine "
    "psql mysql mongo mongosh redis-cli systemctl launchctl service crontab mail sendmail",
    "changes files or processes": "rm rmdir mv cp dd ln mkdir touch chmod chown chgrp tee truncate "
    "shred install patch unlink sed tar unzip mkfifo mount kill pkill killall",
    "fetches or installs packages": "npx pnpx bunx uvx pipx corepack apt apt-get dpkg dnf yum apk "
    "pacman brew snap easy_install ensurepip",
    "starts an agent": " ".join(_AGENTS),
}
_WHY_REFUSED = {name: why for why, names in _REFUSED_PROGRAMS.items() for name in names.split()}

_PROSE = re.compile(
    "run|verify|ensure|confirm|check|validate|manually|manual|inspect|review|please|the|all|tests"
    "|it|see|should|todo|tbd|none|n/a"
)
_PROSE_WORDS = {"that", "the", "should", "sure", "are", "is"}

# For each interpreter: its options that take code, and its short ones that take another value.
_SHELL = (r"-[a-zA-Z]*[cs][a-zA-Z]*|--command(=.*)?", "-o -O +o")
_SCRIPT = (r"-[pe]+|--(eval|print)(=.*)?|eval", "-r --require --import --loader")
_INTERPRETERS = {
    **dict.fromkeys(("sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh"), _SHELL),
    **dict.fromkeys(("python", "pypy", "py"), (r"-[bBdEiIOPqsSuvx]*c.*", "-W -X")),
    **dict.fromkeys(("node", "nodejs", "bun", "deno", "tsx", "ts-node"), _SCRIPT),
    **dict.fromkeys(("perl", "ruby"), (r"-[alnpw]*[eE].*", "-I -r")),
    **dict.fromkeys(("lua", "rscript", "julia"), (r"-[eE].*|--eval(=.*)?", "")),
    "php": (r"-r.*", "-d"),
}
_PACKAGE_TOOLS = re.compile(
    "npm|pnpm|yarn|bun|deno|pip|uv|poetry|pdm|pipenv|hatch|conda|mamba|micromamba|cargo|go|gem"
    "|bundle|composer|dotnet|mvn|mvnw|gradle|gradlew|make|just|mix|swift|rake"
)
_CHANGING_VERB = re.compile(
    "(install|uninstall|reinstall|publish|deploy|push|upload|login|commit)([:_-].*)?"
)
# These are also common names of harmless make targets.
_PACKAGE_VERB = re.compile(
    "i|ci|add|remove|rm|update|upgrade|up|sync|get|download|fetch|link|dlx|x|exec|create|init"
    "|require|restore|tool|unpublish|version"
)
_TASK_RUNNERS = ("make", "just", "rake", "gradle", "gradlew", "mvn", "mvnw")
_LAUNCHER = re.compile("(uv|poetry|pdm|pipenv|hatch|conda|mamba|micromamba) run|bundle exec")
_READING_GIT = ("diff", "status", "log", "show", "grep", "ls-files", "rev-parse", "check-ignore")
# git accepts any unambiguous start of a long option.
_UNSAFE_GIT_OPTION = re.compile(r"--(ou|op|ext-|textc).*|-[a-zA-Z]*O.*")
_FIND_ACTION = re.compile(r"-(exec|execdir|ok|okdir|delete|fprint.*|fls)")


@attrs.frozen
class Command:
    """By default one that a person wrote in the project file, so it may be any command."""

    text: str
    directory: str = "."
    """From the top of the work tree."""
    variables: dict[str, str] = attrs.field(factory=dict, hash=False)
    literal: bool = False
    """No shell may run it: it is read by `split`."""
    pass_variables: list[str] = attrs.field(factory=list, hash=False)
    """Names of our own variables that it needs. Only the lane's policy gives any."""

    @staticmethod
    def of(given: "Command | str") -> "Command":
        """Bare text is literal."""
        return Command(given, literal=True) if isinstance(given, str) else given

    @property
    def words(self) -> list[str] | None:
        """Its program and arguments, or None if it takes a shell to tell."""
        if self.literal:
            return split(self.text)
        with suppress(ParleyError):
            words = split(self.text)
            if not (_SHELL_WORDS.fullmatch(words[0]) or _WILDCARD.search(_bare(self.text))):
                return words
        return None

    @property
    def argv(self) -> list[str]:
        # With -e, a line that fails is not hidden by a later one that passes.
        return self.words or ["sh", "-ec", self.text]

    def __str__(self) -> str:
        """As a person would type it at the top of the tree."""
        steps = [f"cd {shlex.quote(self.directory)}"] if self.directory != "." else []
        if self.variables:
            pairs = (f"{name}={shlex.quote(value)}" for name, value in self.variables.items())
            steps.append(f"export {' '.join(pairs)}")
        return " && ".join([*steps, self.text])


def parse(text: str) -> list[str]:
    """The argument list of a verification command. Raises ParleyError `unsafe_command`."""
    words = split(text)
    if problem := _prose(words) or _problem(words):
        raise _refusal(text, problem)
    return words


def split(text: str) -> list[str]:
    """Like `parse`, but for the operator's own command: any program, and still no shell."""
    if len(text) > LONGEST:
        raise _refusal(text, f"it is longer than {LONGEST} characters")
    if hidden := next((c for c in text.strip() if c != "\t" and not c.isprintable()), None):
        kind = "a line break, a control character or an invisible one"
        raise _refusal(text, f"it holds {kind} (U+{ord(hidden):04X})")
    try:
        words = shlex.split(text.strip())
    except ValueError:
        raise _refusal(text, "a quote or a backslash is left open") from None
    if not words or not words[0]:
        raise _refusal(text, "it is empty")
    quoted, bare = _QUOTED.findall(text), _bare(text)
    if any(re.fullmatch(r"\\\w", part) for part in quoted):
        raise _refusal(text, "a backslash outside quotes would vanish, so write paths with /")
    if _TYPOGRAPHIC.search(bare):
        raise _refusal(text, "it has a curly quote or a long dash, where a plain one is needed")
    expanding = [part for part in quoted if part.startswith('"')]
    if _CONTROL.search(bare) or re.search(r"`|\$[\w({]", "".join(expanding)):
        raise _refusal(text, "it uses shell syntax, and no shell runs it (single quotes keep text)")
    if re.match(r"\w+=", words[0]):
        raise _refusal(text, "it sets a variable, which needs a shell")
    return words


def _bare(text: str) -> str:
    return _QUOTED.sub("_", text)


def _refusal(text: str, problem: str) -> ParleyError:
    return ParleyError(
        "unsafe_command",
        f"The command {text[:120]!r} is refused: {problem}. Give one program and its arguments, "
        "such as `make test`, or a script kept in the repository.",
    )


def _prose(words: list[str]) -> str | None:
    if _PROSE.fullmatch(words[0].lower()) or (
        "/" not in words[0]
        and not any(word.startswith("-") for word in words)
        and (_PROSE_WORDS.intersection(words[1:]) or re.fullmatch(r"[A-Za-z]+\.", words[-1]))
    ):
        return "it reads as a sentence, not as a command"
    return None


def _problem(words: list[str], depth: int = 1) -> str | None:
    if depth > _DEEPEST:
        return f"it starts more than {_DEEPEST} programs, one inside the other"
    program = os.path.basename(words[0]).lower()
    name = _VERSION.sub("", program, count=1)
    arguments = words[1:]
    if why := _WHY_REFUSED.get(name) or _WHY_REFUSED.get(program):
        return f"{name} {why}"
    if name == "git":
        return _git_problem(arguments)
    if name == "find" and any(map(_FIND_ACTION.fullmatch, arguments)):
        return "this form of find runs a command or changes files"
    if name in _INTERPRETERS and (problem := _interpreter_problem(name, arguments, depth)):
        return problem
    return _package_problem(name, arguments, depth) if _PACKAGE_TOOLS.fullmatch(name) else None


def _git_problem(arguments: list[str]) -> str | None:
    verb, *rest = [each for each in arguments if each != "--no-pager"] or [""]
    if verb not in _READING_GIT:
        return f"git may only be followed by one of {', '.join(_READING_GIT)}"
    if any(map(_UNSAFE_GIT_OPTION.fullmatch, rest)):
        return "this form of git runs a command or writes a file"
    return None


def _interpreter_problem(name: str, arguments: list[str], depth: int) -> str | None:
    inline, valued = _INTERPRETERS[name]
    rest = iter(arguments)
    for argument in rest:
        if argument == "-" or re.fullmatch(inline, argument):
            return f"it gives {name} inline code"
        if name.startswith("py") and (module := re.fullmatch(r"-[bBEIOPqsSu]*m(.*)", argument)):
            return _problem([(module[1] or next(rest, "")).partition(".")[0], *rest], depth + 1)
        if argument in valued.split():
            next(rest, None)
        elif not argument.startswith("-"):
            break  # The rest belongs to the script.
    return None


def _package_problem(name: str, arguments: list[str], depth: int) -> str | None:
    own = list(takewhile("--".__ne__, arguments))
    verbs = [each for each in own if not each.startswith("-")]
    if not verbs:
        return "yarn alone installs packages" if name == "yarn" else None
    if name in ("pnpm", "yarn", "bun") and verbs[0] in _AGENTS:  # They run a package's program so.
        return f"{verbs[0]} starts an agent"
    if _LAUNCHER.fullmatch(f"{name} {verbs[0]}"):
        inner = arguments[arguments.index(verbs[0]) + 1 :]
        options = list(takewhile(lambda each: each.startswith("-"), inner))
        if any(option.startswith("--with") for option in options):
            return f"{name} would install packages"
        # Which options take a value is the tool's business, so try the next word as well.
        candidates = 2 if options else 1
        starts = range(len(options), min(len(inner), len(options) + candidates))
        return next(filter(None, (_problem(inner[start:], depth + 1) for start in starts)), None)
    for position, verb in enumerate(verbs):
        if position == 0 and verb == "test" and name not in _TASK_RUNNERS:
            break  # The rest names tests.
        if _CHANGING_VERB.fullmatch(verb) or (
            position == 0 and name not in _TASK_RUNNERS and _PACKAGE_VERB.fullmatch(verb)
        ):
            return f"`{name} {verb}` installs, publishes or changes something"
    return None
