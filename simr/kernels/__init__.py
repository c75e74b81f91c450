"""Optional C kernels for CPUs. Each has a twin in torch, which runs wherever it cannot."""
