"""Time single tensor ops, as one eager Python call each, across libraries.

Every contender runs in its own process with 2 threads, or as many as BENCHMARK_THREADS says. Inputs
are already in the contender's own tensor type and best layout; allocating and freeing the output is
timed; results are checked.

The contenders take turns at each workload, in slices of about 25 ms, and a time is the median over
the turns. With --device, arrays are already on that device and every call waits for its result.
"""
