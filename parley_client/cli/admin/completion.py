"""`parley completion`. The scripts know no command: on each Tab they ask `--line` what fits."""

import argparse

from parley_client.cli.admin.candidates import FILES, candidates
from parley_client.cli.invocation import Invocation
from parley_client.cli.parser import Parser

# Each reads lines of `word<Tab>description`, and never lets the shell expand them.
_SCRIPTS = {
    "bash": rf"""_parley() {{
    local word rest
    COMPREPLY=()
    while IFS=$'\t' read -r word rest; do
        if [[ $word == {FILES} ]]; then
            compopt -o default 2>/dev/null
        elif [[ $COMP_WORDBREAKS == *=* ]]; then
            COMPREPLY+=("${{word#*=}}")
        else
            COMPREPLY+=("$word")
        fi
    done < <(command parley completion bash --line="${{COMP_LINE:0:COMP_POINT}}" 2>/dev/null)
}}
if type compopt >/dev/null 2>&1; then
    complete -F _parley parley
else  # bash 3.2 cannot ask for files case by case, so they are offered when nothing else fits.
    complete -o default -F _parley parley
fi""",
    "zsh": rf"""#compdef parley
_parley() {{
    local word rest typed="${{(j: :)words[1,CURRENT-1]}} $PREFIX"
    local -a found
    command parley completion zsh --line="$typed" 2>/dev/null |
        while IFS=$'\t' read -r word rest; do found+=("$word${{rest:+:$rest}}"); done
    if [[ $found == {FILES} ]]; then
        compset -P '--*='
        _files
    else
        _describe parley found
    fi
}}
if [[ $funcstack[1] == _parley ]]; then _parley "$@"; else compdef _parley parley; fi""",
    "fish": rf"""function __parley_complete
    set -l typed (commandline -cp | string collect)
    set -l found (command parley completion fish --line="$typed" 2>/dev/null)
    if test "$found" = {FILES}
        set -l parts (commandline -ct | string match -r -- '^(--[^=]*=|)(.*)')
        string join \n -- "$parts[2]"(__fish_complete_path "$parts[3]")
    else
        string join \n -- $found
    end
end
complete -c parley -e
complete -c parley -f -a '(__parley_complete)'""",
}


def declare_completion(parser: Parser) -> None:
    parser.add("shell", type=str.lower, choices=list(_SCRIPTS), help="the shell to print it for")
    parser.add("--line", help=argparse.SUPPRESS)


def completion(run: Invocation) -> None:
    args = run.args
    if args.line is None:
        script = _SCRIPTS[args.shell]
        run.output.result({"shell": args.shell, "script": script}, script)
    elif found := candidates(args.line):
        run.output.text("\n".join(f"{word}\t{about}".rstrip() for word, about in found.items()))
