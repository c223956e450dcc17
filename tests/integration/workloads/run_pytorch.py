"""Runs a small network three times under PyTorch's own ITT annotations."""

import torch

torch.manual_seed(1)
network = torch.nn.Sequential(torch.nn.Conv2d(16, 16, 3), torch.nn.ReLU())
images = torch.ones(4, 16, 64, 64)
with torch.no_grad(), torch.autograd.profiler.emit_itt():
    for _ in range(3):
        with torch.profiler.itt.range("step"):
            total = network(images).sum()
print(float(total))
