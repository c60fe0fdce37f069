"""Resolve `all` for each platform as pip would, newest first, and see that each has a wheel."""

import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomllib

UV, FREE_THREADED_PYTHON = sys.argv[1:]
PLATFORMS = {
    "x86_64-manylinux_2_28": ("linux", "x86_64"),
    "aarch64-manylinux_2_28": ("linux", "aarch64"),
    "x86_64-unknown-linux-musl": ("musl", "x86_64"),
    "aarch64-unknown-linux-musl": ("musl", "aarch64"),
    "x86_64-apple-darwin": ("darwin", "x86_64"),
    "aarch64-apple-darwin": ("darwin", "arm64"),
    "x86_64-pc-windows-msvc": ("win32", "AMD64"),
    "aarch64-pc-windows-msvc": ("win32", "ARM64"),
}
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]

project = tomllib.loads(Path("pyproject.toml").read_text())
extras = project["tool"]["hatch"]["metadata"]["hooks"]["custom"]["extras"]
WANTED = project["project"]["dependencies"] + extras["fast"] + extras["all"]
lacking = runpy.run_path("micrograd/core/wheels.py")["lacking"]


def name(requirement):
    return re.match(r"[\w-]+", requirement)[0]


def resolve(target, python, lines, *options):
    command = [UV, "pip", "compile", "-", "-q", "--no-header", "--no-annotate", *options]
    command += ["--python-platform", target, "--python"]
    if python.endswith("t"):
        command += [FREE_THREADED_PYTHON]
    else:
        command += [sys.executable, "--python-version", python]
    run = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    if run.returncode:
        raise LookupError(run.stderr)
    return run.stdout.split()


def passes(target, python):
    system, machine = PLATFORMS[target]
    is_threaded = python.endswith("t")
    absent = lacking(system, machine, (3, int(python[2:4])), is_threaded)
    # Elsewhere the markers must do by themselves, so that a wheel of ours can be handed on.
    dropped = absent if is_threaded or system == "musl" else set()
    try:
        picks = resolve(target, python, [line for line in WANTED if name(line) not in dropped])
        resolve(target, python, picks, "--only-binary", ":all:")
        if (left_out := set(map(name, WANTED)) - set(map(name, picks))) != absent:
            raise LookupError(f"the install leaves out {left_out}, but wheels.py says {absent}")
    except LookupError as error:
        print(f"FAILED {target} {python}: {error}")
        return False
    print(f"{target} {python}: all", *[f"-{package}" for package in sorted(absent)])
    return True


jobs = [(target, python) for target in PLATFORMS for python in PYTHONS]
jobs.remove(("aarch64-pc-windows-msvc", "3.10"))  # there is no such Python
with ThreadPoolExecutor(4) as pool:
    sys.exit(not all(list(pool.map(lambda job: passes(*job), jobs))))
