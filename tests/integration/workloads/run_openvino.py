"""Compiles a small model with OpenVINO's GPU plugin, and runs it three times."""

import numpy
import openvino
from openvino import opset13

given = opset13.parameter([1, 64], numpy.float32)
product = opset13.matmul(given, numpy.ones([64, 16], numpy.float32), False, False)
model = openvino.Model([opset13.softmax(product, 1)], [given])
request = openvino.Core().compile_model(model, "GPU").create_infer_request()
for _ in range(3):
    request.infer([numpy.ones([1, 64], numpy.float32)])
print(request.get_output_tensor().shape)
