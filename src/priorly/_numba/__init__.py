"""All that is particular to Numba: the options, the disk cache and SIMD."""
