"""A message's body as lines: prose wrapped at words, and fenced blocks as code.

Only the look changes. Every character is made inert first, and nothing is parsed as markup.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rich.cells import chop_cells
from rich.console import Console, ConsoleOptions
from rich.syntax import Syntax
from rich.text import Text

from parley_client.viewer.wording import QUIET, inert

_FENCE = re.compile(r" *(`{3,}+(?!.*`)|~{3,}) *(.*)")
_INLINE = re.compile(r"`[^`\n]+`")
_INLINE_STYLE = "#d7af87"
_BACKGROUND = "#303030"
_THEME = "github-dark"
# Some of Pygments' rarer lexers can be made to run for minutes, and any agent writes bodies.
_LANGUAGES = re.compile(
    r"bash|c|c\+\+|console|cpp|cs|csharp|css|diff|go|html|ini|java|javascript|jsx?|json|kotlin|py"
    r"|python|rb|rs|ruby|rust|sh|shell|sql|swift|toml|tsx?|typescript|xml|yaml|zsh"
)
_MOST_COLOURED = 4000  # Characters, for the same reason.


class _Block(NamedTuple):
    label: str | None
    """What follows the opening fence. Prose has none."""
    lines: list[str]


def _blocks(text: str) -> list[_Block]:
    """A block that is never closed runs to the end, as in Markdown."""
    blocks, fence = [_Block(None, [])], ""
    for line in text.split("\n"):
        match = _FENCE.fullmatch(line)
        if match and not fence:
            fence = match[1]
            blocks.append(_Block(match[2].strip(), []))
        elif match and match[1].startswith(fence) and not match[2]:
            fence = ""
            blocks.append(_Block(None, []))
        else:
            blocks[-1].lines.append(line)
    return blocks


def lines(body: str, console: Console, width: int) -> Iterator[Text]:
    for label, content in _blocks(inert(body)):
        if label is not None:
            yield from _code(label, "\n".join(content), width)
        elif content:
            prose = Text("\n".join(content))
            prose.highlight_regex(_INLINE, _INLINE_STYLE)
            yield from prose.wrap(console, width)


def _code(label: str, code: str, width: int) -> Iterator[Text]:
    """Long lines are folded at the edge, with a mark, so that no space is added or lost."""
    language = label.partition(" ")[0].lower()
    source = list(_coloured(code, language).split("\n", allow_blank=True))
    if label:
        source.insert(0, Text(label, f"italic {QUIET}"))
    for line in source:
        cuts, at = [], 0
        for piece in chop_cells(line.plain, max(2, width - 2))[:-1]:
            at += len(piece)
            cuts.append(at)
        for number, part in enumerate(line.divide(cuts)):
            drawn = Text.assemble(("↪" if number else " ", QUIET), part, style=f"on {_BACKGROUND}")
            drawn.truncate(width, pad=True)
            yield drawn


@lru_cache(maxsize=256)  # Each new message has the whole window laid out again.
def _coloured(code: str, language: str) -> Text:
    if not _LANGUAGES.fullmatch(language):
        return Text(code)
    head, rest = code[:_MOST_COLOURED], code[_MOST_COLOURED:]
    coloured = Syntax("", language, theme=_THEME, background_color=_BACKGROUND).highlight(head)
    # Only its styles are taken, since a lexer may add to the text.
    text = Text(head + rest)
    for start, end, style in coloured.spans if coloured.plain.startswith(head) else ():
        text.stylize(style, start, min(end, len(head)))
    return text


class Body:
    """For Rich, which says how wide the lines may be."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield Text("\n", no_wrap=True).join(lines(self._text, console, options.max_width))
