"""What a verification command and an agent inherit from our environment."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from parley_client.harnesses.table import HARNESSES, HOME_VARIABLES

_SENSITIVE = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|PRIVATE_|APIKEY|ASKPASS|KUBECONFIG"
    r"|CONNECTION_STRING|WEBHOOK|(^|_)(KEYS?|AUTH|PASS|PAT|DSN|JWT|SESSION|NETRC)(_|$)|_PWD$"
    r"|^(AWS|AZURE|GOOGLE|GCP|ANTHROPIC|OPENAI|SSH|GPG|DOCKER|VAULT)_|^(DATABASE|REDIS)_URL$"
)
_AGENT_PREFIXES = ("PARLEY_", *(harness.variable_prefix for harness in HARNESSES))
_INJECTING = re.compile(
    r"(LD_|DYLD_|GIT_|BASH_FUNC_|NPM_CONFIG_).*|BASH_ENV|ENV|SHELLOPTS|BASHOPTS|PS4|IFS|CDPATH"
    r"|ZDOTDIR|PROMPT_COMMAND|PYTHON(PATH|HOME|STARTUP|INSPECT|BREAKPOINT|OPTIMIZE|WARNINGS)"
    r"|PYTEST_(ADDOPTS|PLUGINS)|NODE_(OPTIONS|PATH)|RUBY(OPT|LIB)|PERL5?(OPT|LIB)|(GNU)?MAKEFLAGS"
    r"|MAKEFILES|_?JAVA_(TOOL_)?OPTIONS|JDK_JAVA_OPTIONS|GOFLAGS|RUSTC_(WORKSPACE_)?WRAPPER"
    r"|DOTNET_STARTUP_HOOKS"
)
_PASSWORD_IN_URL = re.compile(r"://[^/\s]+@")
_FORGE_TOKEN = re.compile(
    r"(GH|GITHUB|GITEA|FORGEJO|CODEBERG|GITLAB)_"
    r"((ENTERPRISE|SERVER|API|AUTH|(PERSONAL_)?ACCESS)_)?(TOKEN|PAT)"
)
# A shorter value turns up in other text by chance. For a passed secret we accept more of that.
_DISTINCT, _DISTINCT_SECRET = 8, 4

# A harness's home may be its session's address too, but it is also where the login is kept.
_SESSION = {
    name
    for h in HARNESSES
    for name in (*h.sid_variables, h.marker, h.pid_variable, h.address_variable)
} - set(HOME_VARIABLES)
_MORE_SESSION = re.compile(
    "|".join(
        [
            "PARLEY_.*|GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX)",
            *(harness.session_variables for harness in HARNESSES if harness.session_variables),
        ]
    )
)


def for_command(
    bytecode: Path, inherited: Mapping[str, str] = os.environ, passed: Collection[str] = ()
) -> dict[str, str]:
    """Without what looks secret or injects code, unless its name is in `passed`.

    `bytecode` is a directory outside the project, new for each state of the tree: Python takes a
    same-size edit within a second for no edit, and would run the old code.
    """
    kept = {
        name: value
        for name, value in inherited.items()
        if name in passed or _is_harmless(name.upper(), value)
    }
    return kept | {"PYTHONPYCACHEPREFIX": str(bytecode)}


def _is_harmless(name: str, value: str) -> bool:
    return (
        not _SENSITIVE.search(name)
        and not name.startswith(_AGENT_PREFIXES)
        and not _INJECTING.fullmatch(name)
        and not _PASSWORD_IN_URL.search(value)
    )


def looks_secret(name: str) -> bool:
    return bool(_SENSITIVE.search(name.upper()) or _PASSWORD_IN_URL.search(os.getenv(name, "")))


def is_forge_token(name: str) -> bool:
    return bool(_FORGE_TOKEN.fullmatch(name.upper()))


def forge_tokens() -> list[str]:
    """Our variables for a forge's token, and any other that holds the same token."""
    names = [*filter(is_forge_token, os.environ)]
    tokens = [token for name in names if len(token := os.environ[name].strip()) >= _DISTINCT]
    copies = (name for name, value in os.environ.items() if any(each in value for each in tokens))
    return list(dict.fromkeys([*names, *copies]))


def masked(output: bytes, passed: Collection[str] = ()) -> bytes:
    """With `[NAME]` for the value of each variable that is passed, or that looks secret."""
    marks = {
        os.fsencode(value): f"[{name}]".encode()
        for name in [*filter(looks_secret, os.environ), *passed]
        if len(value := os.getenv(name, "").strip())
        >= (_DISTINCT_SECRET if name in passed and looks_secret(name) else _DISTINCT)
    }
    values = b"|".join(map(re.escape, sorted(marks, key=len, reverse=True)))
    return re.sub(values, lambda found: marks[found[0]], output) if marks else output


def masked_text(text: str, passed: Collection[str] = ()) -> str:
    return masked(text.encode(errors="backslashreplace"), passed).decode(errors="replace")


def for_agent(inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    """With its credentials and settings, but without the identity of the session that ran us."""
    return {
        name: value
        for name, value in inherited.items()
        if name not in _SESSION and not _MORE_SESSION.fullmatch(name)
    }
