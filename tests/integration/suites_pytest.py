"""Usage: suites_pytest.py STRIDE FILE. Runs every STRIDE-th case of a file, the same each time."""

import random
import sys
import time
from unittest import mock

import numpy
import pytest

STRIDE, FILE = int(sys.argv[1]), sys.argv[2]


class Repeatable:
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = items[::STRIDE]

    def pytest_runtest_setup(self) -> None:
        # test_slice draws its slices, and an empty one makes no kernel.
        random.seed(1)
        numpy.random.seed(1)

    def pytest_unconfigure(self) -> None:
        # Some cases do not wait for their last kernel, and PoCL crashes if `exit` finds it compiling.
        used = 0.0
        while time.process_time() - used > 0.01:
            used = time.process_time()
            time.sleep(0.5)


class Seeded(random.Random):
    """test_bitwise draws a scalar from one of these. Its size decides which kernels are built."""

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(1 if seed is None else seed)


with mock.patch("random.Random", Seeded):
    sys.exit(pytest.main(["-p", "no:cacheprovider", "-v", "--tb=line", FILE], [Repeatable()]))
