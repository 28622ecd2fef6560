# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Writes capture files, and has tshark read them with the dissector."""

import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

DISSECTOR = Path(__file__).resolve().parents[2] / "user/wireshark/skiff.lua"
RAW_IP = 101
NOBODY = 65534


def write_capture(path, packets):
    """Of IP packets. One may be a pair: what was captured of it, and its whole length."""
    with open(path, "wb") as file:
        file.write(struct.pack("=IHHiIII", 0xa1b2c3d4, 2, 4, 0, 0, 1 << 18, RAW_IP))
        for number, packet in enumerate(packets):
            data, length = packet if isinstance(packet, tuple) else (packet, len(packet))
            file.write(struct.pack("=IIII", 0, number, len(data), length) + data)


def run_tshark(capture, *options, dissector=True):
    """
    The user's preferences and an installed copy of the dissector are kept out. tshark lets only an
    ordinary user move its plugin folder, and such a user may be unable to read the checkout.
    """
    with tempfile.TemporaryDirectory() as home, open(capture, "rb") as file:
        os.chmod(home, 0o755)
        if dissector:
            os.chmod(shutil.copy(DISSECTOR, home), 0o644)
        user = None if os.geteuid() else NOBODY
        done = subprocess.run(
            ["tshark", "-n", "-r", "-", *options], stdin=file, capture_output=True, text=True,
            env={"PATH": os.environ["PATH"], "HOME": home, "WIRESHARK_PLUGIN_DIR": home},
            cwd=home, user=user, group=user)
    assert not done.returncode and "Lua" not in done.stderr, done.stderr
    return done.stdout


def read_fields(capture, fields, *options):
    """A dict for each packet, with a list of the values that each field has in it."""
    output = run_tshark(capture, "-Tfields", "-Eaggregator=|", *options,
                        *(f"-e{field}" for field in fields))
    return [{field: text.split("|") if text else []
             for field, text in zip(fields, line.split("\t"), strict=True)}
            for line in output.splitlines()]


def numbers(packet, field):
    """Older releases print a flag as a number, and newer ones as a word."""
    return [int({"True": "1", "False": "0"}.get(text, text), 0) for text in packet[field]]
