"""Time whole networks, at batch 1 in float32, beside ONNX Runtime on the CPU.

Both libraries load the same file, PyTorch's export of a network with seeded random weights, and
take and give NumPy arrays. On a GPU that PyTorch can use, the peer is the eager module on CUDA.

In each round, each library loads the network in a new process. Their answers are compared, and then
they take turns in slices of 0.1 s. Figures are medians over the rounds. The load time runs to the
first result, with the opening of any device but without imports. Peak memory is the most that the
process ever had resident, imports included. The first run exports the networks, into
~/.cache/opkiln-networks.
"""

NAMES = ("resnet18", "mobilenet_v2", "mobilenet_v3", "efficientnet_lite0")
