# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Run the cases of some topics across the topology that lib.sh describes in the environment."""
import argparse
import importlib
import os
import sys

from cases import CASES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", required=True, type=str.split)
    parser.add_argument("--part", choices=("core", "rest", "all"), default="all")
    parser.add_argument("names", nargs="*", help="TOPIC or TOPIC.FUNCTION")
    options = parser.parse_args()
    for topic in options.topics:
        importlib.import_module(topic)
    # Packets sent from one CPU arrive in order.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    chosen = [case for case in CASES
              if options.part in ("all", "core" if case.is_core else "rest") and
              (not options.names or set(options.names) & set(case.names()))]
    return not all([case.run() for case in chosen])


if __name__ == "__main__":
    sys.exit(main())
