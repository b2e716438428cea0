"""Random streams, and the bits that kernels draw from them."""
