"""Triton without a GPU: the compiler's own front end, then an interpreter of its IR over NumPy.

Triton's bundled interpreter runs a kernel's Python source, whose meaning differs from the compiler's in places (`and`
of blocks, `//` of loop counters, NaN in `maximum`, bfloat16), and it runs one program at a time. The IR has one
meaning, and many programs can go through it together.
"""
