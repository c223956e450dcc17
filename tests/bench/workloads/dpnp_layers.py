"""Usage: SIZE STEPS. Updates a vector again and again, with SYCL kernels."""

import sys

import dpnp

size, steps = map(int, sys.argv[1:])
values = dpnp.ones(size, dtype="f4")
for _ in range(steps):
    values *= 0.5
    values += 1
print(float(values.sum()))
