"""How the kernels and their inner loops are compiled."""

KERNEL_COPTS = [
    "-O3",
    "-fwrapv",  # Integer tensors wrap around, as they do in NumPy.
    "-fno-math-errno",
]
