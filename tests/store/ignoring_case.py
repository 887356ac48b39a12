"""Makes this process's file calls ignore letter case and keep it, as macOS's disks do.

Run as a module, it is `parleyd` on such a disk.
"""

import os
import sys
from functools import partial

_listdir = os.listdir


def _as_stored(path, directory):
    if isinstance(path, int | bytes):
        return path
    parent, name = os.path.split(path)
    if not name:
        return path
    parent = _as_stored(parent, directory)
    try:
        names = _listdir(parent or directory or ".")
    except OSError:
        names = []
    alike = [each for each in names if each.lower() == name.lower()]
    return os.path.join(parent, name if name in alike or not alike else alike[0])


def _call(real, path, *arguments, **options):
    return real(_as_stored(path, options.get("dir_fd")), *arguments, **options)


def install(patch=setattr):
    for name in ("open", "stat", "lstat", "access", "unlink", "mkdir", "listdir"):
        patch(os, name, partial(_call, getattr(os, name)))


if __name__ == "__main__":
    from parleyd.main import main

    install()
    sys.exit(main())
