"""A home directory as one JSON file, which keeps what git would not: modes, line ends, empty
directories and repositories.

A test must find the files as an upgrade does, where they were written. But each test has a home of
its own, so `unpack` changes all that follows from a file's place, and nothing else:

- the paths of the home and of Parley's commands;
- names made from the hash of a directory's path, such as a service's or a lane's channel's;
- the hashes of files that have changed in these ways, and a ledger's hash of its entries;
- the inodes and times by which a store's side files know their transcript.

These are rules of released formats, so no later change to Parley is a reason to change them.
"""

import base64
import json
import re
import stat
import zlib
from hashlib import sha256
from pathlib import Path

from tests.support import json_lines

HERE = Path(__file__).parent
# In an archive, this stands for the directory of the release's commands.
PROGRAMS = "/opt/parley/bin"
# Beside the home's files: commands that change nothing, and what the release printed for each.
_REPORTS = "<reports>"


def read(home, *names):
    """Each path under these names, with its mode and its bytes. A directory has None."""
    paths = [home / name for name in names]
    paths += [path for top in paths for path in top.rglob("*")]
    return {
        str(path.relative_to(home)): (
            stat.S_IMODE(path.stat().st_mode),
            None if path.is_dir() else path.read_bytes(),
        )
        for path in sorted(paths)
    }


def pack(world, files, reports, *, strangers):
    """The archive's text. No file may name a path in `strangers`."""
    files = files | {_REPORTS: (0, "".join(json.dumps(each) + "\n" for each in reports).encode())}
    # The tests may run under another version of Python.
    changes = {str(path): f"{PROGRAMS}/python" for path in world.programs.glob("python3.*")}
    packed = {}
    for name, (mode, data) in _moved(files, changes | {str(world.programs): PROGRAMS}).items():
        packed[name] = entry = {"mode": f"{mode:o}"}
        if data is not None:
            assert not (found := [p for p in strangers if bytes(p) in data]), f"{name}: {found}"
            if _is_text(data):
                entry["lines"] = data.decode().splitlines(keepends=True)
            else:
                entry["zlib"] = base64.b64encode(zlib.compress(data, 9)).decode()
    return json.dumps({"home": str(world.home), "files": packed}, indent=1) + "\n"


def unpack(world, release, part):
    """Put the files in the world's home. Returns the reports: `cwd`, `arguments` and `printed`."""
    archive = json.loads((HERE / release / f"{part}.json").read_bytes())
    files = {name: (int(e["mode"], 8), _content(e)) for name, e in archive["files"].items()}
    changes = {archive["home"]: str(world.home), PROGRAMS: str(world.programs)}
    for name in ["store", *(name for name, (_, data) in files.items() if data is None)]:
        old, new = (_hash(f"{home}/{name}".encode()) for home in (archive["home"], world.home))
        changes[old[:16]] = new[:16]
        if name.endswith("/.git"):
            lane = f"lane-{name.removesuffix('/.git')}-"
            changes[lane + old[:6]] = lane + new[:6]
    files = _moved(files, changes)
    _, reports = files.pop(_REPORTS)
    for name, (mode, data) in files.items():
        path = world.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if data is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(data)
        path.chmod(mode)
    for roster in world.channels.glob("*.roster.jsonl"):
        _rebind_side_files(world.store, roster.name.partition(".")[0])
    world.env["GIT_CONFIG_NOSYSTEM"] = "1"  # A run seals git's settings, the machine's included.
    return json_lines(reports.decode())


def _content(entry):
    if "zlib" in entry:
        return zlib.decompress(base64.b64decode(entry["zlib"]))
    return "".join(entry["lines"]).encode() if "lines" in entry else None


def _is_text(data):
    return b"\0" not in data and data.decode(errors="replace").encode() == data


def _hash(data):
    return sha256(data).hexdigest()


def _moved(files, changes):
    """With `changes` made in names and texts, and in the hashes that cover those."""
    changes = dict(changes)

    def change(data):
        if data is None or not _is_text(data):
            return data
        return pattern.sub(lambda old: changes[old[0]], data.decode()).encode()

    hashed = [data for _, data in files.values() if data]
    for name, (_, data) in files.items():
        if name.endswith("/ledger.json"):
            hashed.append(json.dumps(json.loads(data)["entries"], indent=1).encode() + b"\n")
    while True:  # Evidence holds the hashes of earlier evidence.
        pattern = re.compile("|".join(map(re.escape, changes)))
        hashes = {_hash(old): _hash(new) for old in hashed if (new := change(old)) != old}
        if hashes.items() <= changes.items():
            break
        changes |= hashes
    return {change(n.encode()).decode(): (mode, change(data)) for n, (mode, data) in files.items()}


def _rebind_side_files(store, channel):
    """Otherwise Parley would take them for another transcript's, and never read them."""
    inode = (store / f"channels/{channel}.jsonl").stat().st_ino
    state, lock = store / "state", store / f"locks/{channel}.lock"
    lock.write_bytes(re.sub(rb"^\w+-", b"%x-" % inode, lock.read_bytes()))

    for table in (state / f"{channel}.positions", state / f"{channel}.notices"):
        if table.exists():
            rest = table.read_bytes().partition(b",")[2]
            rest = re.sub(rb'(?<="transcript":")\w+-', b"%x-" % inode, rest)
            table.write_bytes(b'{"checksum":"%08x",%s' % (zlib.crc32(rest), rest))

    if (summary := state / f"{channel}.summary").exists():
        totals = json.loads(summary.read_bytes().partition(b" ")[2])
        index = [(state / f"{channel}.{suffix}").stat() for suffix in ("entries", "routes")]
        totals["written"] = [max(file.st_mtime_ns, file.st_ctime_ns) for file in index]
        totals["seal"][0] = inode
        body = json.dumps(totals).encode()
        summary.write_bytes(b"%08x %s" % (zlib.crc32(body), body))
