"""Triton kernels for a full W in float32, on a GPU's tensor cores. Their modules are imported on first use."""
