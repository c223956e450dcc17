# mypy: disable-error-code="import-untyped, import-not-found"
"""Compiles a small model for the NPU with OpenVINO, and checks each inference's output.

Arguments: the number of inferences, then properties as KEY=VALUE.
"""

import sys

import numpy as np
import openvino as ov

try:
    import openvino.opset13 as ops
except ImportError:  # Before 2025.
    import openvino.runtime.opset13 as ops


def main() -> None:
    count, properties = int(sys.argv[1]), dict(pair.split("=", 1) for pair in sys.argv[2:])
    pixels = ops.parameter([1, 8], np.float32, name="pixels")
    scores = ops.absolute(ops.relu(pixels, name="rectify"), name="scores")
    model = ov.Model([scores], [pixels], "tiny")
    compiled = ov.Core().compile_model(model, "NPU", properties)
    request, *lenders = (compiled.create_infer_request() for _ in range(3))
    for step in range(count):
        values = np.full((1, 8), step, np.float32)
        # Another tensor in the device's memory makes the plugin change the recorded command.
        tensor = lenders[step % 2].get_input_tensor()
        tensor.data[:] = values
        request.set_input_tensor(tensor)
        request.infer()
        if not np.array_equal(request.get_output_tensor().data, values):
            sys.exit(f"inference {step} gave a wrong output")
    if properties.get("PERF_COUNT") == "YES":
        print("layers:", *(layer.node_name for layer in request.profiling_info))
    print(f"{count} inferences")


if __name__ == "__main__":
    main()
