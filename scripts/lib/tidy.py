"""tidy.py CACHE FILE...: runs clang-tidy on each .cc FILE and the project's headers in it.

Most of its time goes on libraries' headers, so files are checked in the build's own batches.

A clean result is remembered in CACHE under a hash of everything that could change it: the batch,
all that it includes, its flags, and clang-tidy's version and config. The checkout's own path is
left out, so checkouts share results. Run it from the project's root, after a build.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path.cwd()
BUILD = ROOT / "build"
CONFIG = ROOT / ".clang-tidy"
KEEP_SECONDS = 30 * 86400
# Generated headers and Debian's are system headers, which are never reported. Warnings are GCC's
# job, except for the check of locks, which only clang has.
TIDY = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", "--header-filter=.*",
        "--extra-arg=-Wno-everything", "--extra-arg=-Wthread-safety"]


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def version():
    return output_of("clang-tidy", "--version").splitlines()[0]


@functools.cache
def fingerprint(path):
    path = Path(os.path.normpath(BUILD / path))
    return f"{path} {hashlib.sha256(path.read_bytes()).hexdigest()}"


class Batch(NamedTuple):
    file: Path
    members: set
    flags: list = None  # None if the build does not compile it.
    includes: list = None


def built_batches():
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): shlex.split(entry["command"]) for entry in entries}
    for record in output_of("ninja", "-C", BUILD, "-t", "deps").strip().split("\n\n"):
        heading, *paths = [line.strip() for line in record.splitlines()]
        files = [(BUILD / path).resolve() for path in paths if path.endswith(".cc")]
        if files and files[0] in commands and heading.endswith("(VALID)"):
            command = commands[files[0]]
            # -Werror is the one flag in which CI's build differs, and it would hide other findings.
            flags = [flag for flag in command[1:command.index("-o")] if flag != "-Werror"]
            yield Batch(files[0], set(files), flags, paths)


def cache_key(batch):
    facts = [version(), *TIDY, *batch.flags, *map(fingerprint, [CONFIG, *batch.includes])]
    return hashlib.sha256("\n".join(facts).replace(str(ROOT), "").encode()).hexdigest()


def is_clean(batch, cache):
    """Prints the findings, if there are any."""
    record = cache / cache_key(batch) if batch.flags else None
    if not (record and record.exists()):
        arguments = [batch.file, "--", *batch.flags] if batch.flags else ["-p", BUILD, batch.file]
        result = subprocess.run([*TIDY, *arguments], capture_output=True, text=True)
        findings = result.stdout + result.stderr if result.returncode else ""
        print(f"{batch.file.name}\n{findings}", end="", flush=True)
        if result.returncode:
            return False
    if record:
        record.touch()
    return True


def main(cache, files):
    cache.mkdir(parents=True, exist_ok=True)
    sources = {ROOT / file for file in files if file.endswith(".cc")}
    batches = [batch for batch in built_batches() if batch.members & sources]
    unbuilt = sources.difference(*(batch.members for batch in batches))
    batches += [Batch(source, {source}) for source in sorted(unbuilt)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = sum(pool.map(lambda batch: is_clean(batch, cache), batches))
    for record in cache.iterdir():
        if record.stat().st_mtime < time.time() - KEEP_SECONDS:
            record.unlink(missing_ok=True)
    print(f"{clean} of {len(batches)} batches, which hold {len(sources)} files, are clean.")
    return 0 if clean == len(batches) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
