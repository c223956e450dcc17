"""Usage: roofs_check.py CLPEAK_XML ROOFLINE_JSON KIND. The judge of tests/integration/roofs."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

TOLERANCE = 0.1
NEAR_THE_ROOF = 0.8
# clpeak 1.1 has no option for half precision.
CLPEAK_TAGS = {
    "memory": "global_memory_bandwidth",
    "single": "single_precision_compute",
    "double": "double_precision_compute",
}


def main(clpeak_file: str, roofline_file: str, kind: str) -> int:
    clpeak = ElementTree.parse(clpeak_file)
    device = json.loads(Path(roofline_file).read_text())["devices"][0]
    roofs = {"memory": device["roofs"]["bytes_per_second"]}
    roofs.update(device["roofs"]["operations_per_second"])
    faults = []
    print(f"\n{'Roof':8}{'xputrace':>10}{'clpeak':>10}{'Ratio':>7}")
    for name, tag in CLPEAK_TAGS.items():
        figures = [float(it.text or 0) for it in clpeak.findall(f".//{tag}/*")]
        if figures and name in roofs:
            ours, theirs = roofs[name] / 1e9, max(figures)
            print(f"{name:8}{ours:10.1f}{theirs:10.1f}{ours / theirs:7.2f}")
            if abs(ours / theirs - 1) > TOLERANCE:
                faults.append(f"the {name} roof is off")
        elif figures or name in roofs:
            faults.append(f"only one of the two has a {name} roof")

    kernels = {kernel["name"]: kernel for kernel in device["kernels"]}
    for name, bound in [("triad", "memory"), ("fma_loop", "compute")]:
        share = kernels[name]["share_of_roof"]
        is_near = NEAR_THE_ROOF <= share <= 1 + TOLERANCE
        if kernels[name]["bound"] != bound or (kind == "gpu" and not is_near):
            faults.append(f"{name} is not at the {bound} roof")
    print("\n".join(faults) or "All agree.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
