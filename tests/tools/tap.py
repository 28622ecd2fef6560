# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs the test_ functions of a suite, each in a temporary folder, and prints their results."""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def equal(got, wanted):
    assert got == wanted, f"got {got!r:.3000}, wanted {wanted!r:.3000}"


def contains(text, *parts):
    for part in parts:
        assert part in text, f"{part!r} is not in {text!r:.6000}"


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


def run(command, status=0, **options):
    options.setdefault("input", "" if options.setdefault("text", True) else b"")
    done = subprocess.run(command, capture_output=True, **options)
    assert done.returncode == status, (
        f"status {done.returncode}, wanted {status}\n{done.stdout[-3000:]}\n{done.stderr[-6000:]}")
    return done


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)


def is_running(process_id):
    try:
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def main(names):
    """Words on the command line pick the tests whose names hold them."""
    failed = False
    for name, test in list(names.items()):
        if not name.startswith("test_") or not all(word in name for word in sys.argv[1:]):
            continue
        title = name.removeprefix("test_").replace("_", " ")
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                test(Path(folder).resolve())
                print(f"ok - {title}", flush=True)
            except Exception:
                failed = True
                print(f"not ok - {title}", *traceback.format_exc().splitlines(), sep="\n# ")
            os.chdir(ROOT)
    sys.exit(failed)
