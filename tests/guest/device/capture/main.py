# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs the cases whose names start with one of the arguments, or all."""
import random
import sys

import control
import traffic
from tap import check

random.seed(1)
wanted = tuple(sys.argv[1:]) or ""
sys.exit(not all([check(" ".join([case.__name__.replace("_", " "), *map(str, arguments)]),
                        case, *arguments)
                  for case, *arguments in (*traffic.CASES, *control.CASES)
                  if case.__name__.startswith(wanted)]))
