"""Squares an array five times with the loader that pyopencl's wheel bundles."""

import numpy
import pyopencl

SOURCE = "kernel void square(global uint *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }"

context = pyopencl.Context(pyopencl.get_platforms()[0].get_devices())
queue = pyopencl.CommandQueue(context)
values = numpy.arange(1024, dtype=numpy.uint32)
buffer = pyopencl.Buffer(context, pyopencl.mem_flags.COPY_HOST_PTR, hostbuf=values)
square = pyopencl.Program(context, SOURCE).build().square
for _ in range(5):
    square(queue, values.shape, None, buffer)
pyopencl.enqueue_copy(queue, values, buffer)
print(values.sum())
