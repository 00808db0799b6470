"""Numba kernels for float32 on CPU. Their modules are imported on first use, so small graphs never load Numba."""
