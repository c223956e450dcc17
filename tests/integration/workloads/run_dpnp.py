"""Runs SYCL kernels on unified shared memory. With the argument `blind`, reads no result."""

import os
import sys

import dpnp

values = dpnp.arange(4096, dtype="f4")
for _ in range(3):
    values = values * 2 + 1
print(values.shape, values.sycl_device.backend, flush=True)
if sys.argv[1:] == ["blind"]:
    # The runtime would wait at exit for work that never runs.
    os._exit(0)
print(float(values.sum()))
