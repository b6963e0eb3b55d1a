// A map for a CPU, whose items each take a block of vectors.
#include "backends/gpu/kernels/map.inc"
