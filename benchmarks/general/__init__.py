"""Time the general ops and fused expressions beside NumPy, PyTorch, JAX and numexpr.

The method is that of `python -m benchmarks`. JAX's functions are jitted, and opkiln's fused
expressions are compiled. OpenCV, which is no peer, is shown beside `resize`.
"""
