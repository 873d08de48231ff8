"""torch's own exception classes with messages in its wording, each with the cause and the remedy to be shown."""

import torch

_ADVICE = (
    "\nCUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be "
    "incorrect.\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1\n"
    "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.\n"
)
GPU_FAULTS = [
    (torch.AcceleratorError(f"CUDA error: out of memory{_ADVICE}"), "out of memory", "memory is full"),
    (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."), "2.00 GiB", "memory is full"),
    (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), "CUBLAS", "is full"),
    (torch.AcceleratorError(f"CUDA error: no kernel image is available{_ADVICE}"), "no kernel image", "its driver"),
]
