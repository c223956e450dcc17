"""Runs a small network on tinygrad's OpenCL backend, which calls the loader through ctypes."""

from tinygrad import Tensor

weights = Tensor([[float(row * column % 7) for column in range(32)] for row in range(32)])
values = Tensor([float(index) for index in range(32)])
for _ in range(3):
    values = (values @ weights / 100).relu().realize()
print(values.tolist())
