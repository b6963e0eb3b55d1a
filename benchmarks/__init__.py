"""Time single tensor ops, as one eager Python call each, across CPU libraries.

Every contender runs in its own process with 2 threads. Inputs are already in the contender's own
tensor type and best layout; allocating and freeing the output is timed; results are checked.

Quiet runs of one cell differ by about 1.4x on shared machines: judge by family, with --rounds 3.
"""
