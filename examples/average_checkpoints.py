"""Average checkpoints of a real ResNet-18, as in a model soup or federated learning.

Perturbed copies of the published weights stand in for separately fine-tuned models. The first run
downloads 47 MB from the Hugging Face hub. It needs `pip install -r examples/requirements.txt`.
"""

from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from side_by_side import print_header, print_speed_up

import opkiln as ok

MODEL = "timm/resnet18.a1_in1k"
COPIES = 8

Checkpoint = dict[str, NDArray[Any]]


def load_float_tensors() -> Checkpoint:
    """The model's tensors, without its integer batch-norm counters."""
    tensors = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return {name: x for name, x in tensors.items() if np.issubdtype(x.dtype, np.floating)}


def perturb(checkpoint: Checkpoint, rng: np.random.Generator) -> Checkpoint:
    """A copy with each value changed by about 1%."""
    return {
        name: x * (1 + 0.01 * rng.standard_normal(x.shape, dtype=np.float32))
        for name, x in checkpoint.items()
    }


def average_with_numpy(checkpoints: list[Checkpoint], weights: list[float]) -> Checkpoint:
    average = {}
    for name, first in checkpoints[0].items():
        total = weights[0] * first
        for weight, checkpoint in zip(weights[1:], checkpoints[1:], strict=True):
            total += weight * checkpoint[name]
        average[name] = total
    return average


def average_with_opkiln(checkpoints: list[Checkpoint], weights: list[float]) -> Checkpoint:
    return {
        name: ok.add_n([checkpoint[name] for checkpoint in checkpoints], weights=weights)
        for name in checkpoints[0]
    }


def check(checkpoints: list[Checkpoint], weights: list[float]) -> None:
    average = average_with_opkiln(checkpoints, weights)
    for name, expected in average_with_numpy(checkpoints, weights).items():
        # The copies of a value share its sign, so nothing cancels and only roundings differ.
        # Subnormal values have no relative precision to keep.
        subnormal = float(np.finfo(expected.dtype).smallest_normal)
        np.testing.assert_allclose(
            average[name], expected, rtol=1e-6, atol=subnormal, err_msg=name, strict=True
        )


def main() -> None:
    rng = np.random.default_rng(0)
    published = load_float_tensors()
    checkpoints = [perturb(published, rng) for _ in range(COPIES)]
    weights: list[float] = rng.dirichlet(np.ones(COPIES)).tolist()
    value_count = sum(x.size for x in published.values())
    print(f"{MODEL}: {len(published)} float tensors, {value_count:,} values\n")

    check(checkpoints, weights)
    print_header()
    print_speed_up(
        f"Weighted average of {COPIES} checkpoints",
        lambda: average_with_numpy(checkpoints, weights),
        lambda: average_with_opkiln(checkpoints, weights),
    )
    print(f"\nEvery tensor matches NumPy's. opkiln had {ok.get_num_threads()} thread(s).")


if __name__ == "__main__":
    main()
