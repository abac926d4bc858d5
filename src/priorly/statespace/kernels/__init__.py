"""The linear algebra of the square-root filter. Only these modules use raw pointers and SIMD vectors."""
