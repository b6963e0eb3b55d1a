"""Check and time opkiln on ONNX models that people really run, beside ONNX Runtime and OpenVINO.

`check` compares each model with ONNX Runtime at each of its sizes. An error is the largest
difference, over the largest value of that output. For the int8 models it is the ratio of the
Euclidean norms.

`speed` has the engines take turns at a model in slices of 0.1 s, each in its own process, and
gives the median over the turns. A load time runs to the first result, without imports. Peak memory
is the most that the process ever had resident, imports included.

`shapes` gives a model a new input shape on every call, as a server does. Each engine runs alone,
and its best of three rounds counts. Then it times planning alone.

`start` times a new process up to its first result, through ONNX Runtime's interface, and gives its
peak memory. The best of `--turns` counts.

`fast` gives the error of `precision="fast"`, beside the default.

The first use of a model downloads or exports it into $ZOO_CACHE, by default ~/.cache/opkiln-zoo.
"""
