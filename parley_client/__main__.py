"""The entry points of `parley` and `build-it-out`."""

import gc
import os
import sys
from contextlib import suppress


def main() -> int:
    # Collecting garbage among freshly imported modules, at start and again at exit, finds none and
    # costs a tenth of a call.
    gc.disable()
    from parley_client.cli import main as command_line

    gc.freeze()
    gc.enable()
    code = command_line.main()
    if sys.modules.keys().isdisjoint(("atexit", "threading")):
        # Nothing can have asked to run at exit. So all that is left, once the streams are
        # flushed, is to take the interpreter apart, which costs a twentieth of a call.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)
    gc.freeze()
    return code


def build_it_out() -> int:
    if sys.argv[1:] != ["--version"]:
        sys.argv[1:1] = ["board", "run"]
    return main()


if __name__ == "__main__":
    raise SystemExit(main())
