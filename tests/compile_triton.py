"""Compiles the Triton kernels with no GPU at hand, and prints what each needs. Arguments: kernel:architecture:dim."""

import importlib.util
import json
import sys
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

# By its path, as importing the package would load torch for nothing.
PACKAGE = Path(importlib.util.find_spec("pykeen_transa").origin).parent
spec = importlib.util.spec_from_file_location("kernels", PACKAGE / "ops" / "backends" / "triton" / "kernels.py")
kernels = sys.modules["kernels"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(kernels)

TYPES = {"order": "*i64", "sorted_rows": "*i64", "run_stops": "*i64", "num_queries": "i32", "num_candidates": "i32"}

for case in sys.argv[1:]:
    name, architecture, dim = case.split(":")
    kernel, constants = getattr(kernels, name), kernels.sizes(int(dim), name == "backward")
    if name == "backward":
        constants["ADAPT"] = True
    signature = {each: "constexpr" if each in constants else TYPES.get(each, "*fp32") for each in kernel.arg_names}
    target, options = GPUTarget("cuda", int(architecture), 32), {"num_warps": kernels.warps(int(dim))}
    # As at a launch, where torch's tensors are aligned.
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind.startswith("*")}
    compiled = triton.compile(ASTSource(kernel, signature, constants, aligned), target=target, options=options)
    tensor_cores = any(instruction in compiled.asm["ptx"] for instruction in ("mma.sync", "wgmma.mma_async"))
    print(json.dumps({"case": case, "tensor_cores": tensor_cores, "shared_bytes": compiled.metadata.shared}))
