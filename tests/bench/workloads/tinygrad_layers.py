"""Usage: SIZE STEPS. Multiplies square matrices again and again, on tinygrad's OpenCL backend."""

import os
import sys

os.environ["DEV"] = "CL"

from tinygrad import Tensor, TinyJit

size, steps = map(int, sys.argv[1:])
weights = Tensor.rand(size, size).realize()
layer = TinyJit(lambda values: (values @ weights / size).relu().realize())
inputs = Tensor.rand(size, size).realize()
for _ in range(steps):
    outputs = layer(inputs)
print(outputs.sum().item())
