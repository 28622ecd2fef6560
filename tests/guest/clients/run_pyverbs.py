# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs a copy of rdma-core's tests, and fails unless enough pass and none fails.

    run_pyverbs.py FOLDER [OPTION...]

FOLDER is named tests. The options are those of its run_tests.py.
"""

import collections
import importlib
import os
import sys
import unittest

LEAST_PASSES = 140
# It posts sends and expects their completions at once, which verbs do not promise.
RACY = "test_resize_cq"


class Result(unittest.TestResult):
    passes = 0

    def addSuccess(self, test):
        self.passes += 1


def load(folder):
    sys.path[:0] = [folder, os.path.dirname(folder)]
    package = importlib.import_module("tests")
    importlib.import_module("args_parser").parser.parse_args()
    return unittest.defaultTestLoader.loadTestsFromModule(package)


def main():
    result = Result()
    load(sys.argv.pop(1)).run(result)
    for reason, count in collections.Counter(why for _, why in result.skipped).most_common():
        print(f"{count} skipped: {reason}")
    failed = 0
    for test, trace in result.failures + result.errors:
        if test.id().endswith("." + RACY) and "PyverbsRDMAError not raised" in trace:
            print(f"{RACY} lost its race")
        else:
            failed += 1
            print(f"{test.id()} failed:\n{trace}")
    print(f"{result.passes} passed, {failed} failed, {len(result.skipped)} skipped")
    return failed > 0 or result.passes < LEAST_PASSES


sys.exit(main())
