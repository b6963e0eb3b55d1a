"""Average checkpoints of a real ResNet-18, as in a model soup or federated learning.

Perturbed copies of the published weights stand in for separately fine-tuned models. The first run
downloads 47 MB from the Hugging Face hub. It needs `pip install -r examples/requirements.txt`.
"""

from collections.abc import Iterator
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


def fine_tuned(published: Checkpoint) -> Iterator[Checkpoint]:
    """Yield copies with each float changed by about 1%. Batch-norm counters stay as they are."""
    rng = np.random.default_rng(0)
    for _ in range(COPIES):
        yield {
            name: x * (1 + 0.01 * rng.standard_normal(x.shape, dtype=np.float32))
            if x.dtype.kind == "f"
            else x
            for name, x in published.items()
        }


def average_with_numpy(checkpoints: list[Checkpoint], weights: list[int]) -> Checkpoint:
    shares = [weight / sum(weights) for weight in weights]
    average = {}
    for name, first in checkpoints[0].items():
        total = shares[0] * first
        for share, checkpoint in zip(shares[1:], checkpoints[1:], strict=True):
            total += share * checkpoint[name]
        average[name] = total if first.dtype.kind == "f" else np.rint(total).astype(first.dtype)
    return average


def check(average: Checkpoint, expected: Checkpoint) -> None:
    # The copies of a value share its sign, so nothing cancels and only roundings differ.
    # Subnormal values have no relative precision to keep.
    subnormal = float(np.finfo(np.float32).smallest_normal)
    for name, x in expected.items():
        np.testing.assert_allclose(
            average[name], x, rtol=1e-6, atol=subnormal, err_msg=name, strict=True
        )


def main() -> None:
    published = load_file(hf_hub_download(MODEL, "model.safetensors"))
    checkpoints = list(fine_tuned(published))
    weights = [100 * (i + 1) for i in range(COPIES)]  # Such as each client's number of samples.
    value_count = sum(x.size for x in published.values())
    print(f"{MODEL}: {len(published)} tensors, {value_count:,} values\n")

    expected = average_with_numpy(checkpoints, weights)
    check(ok.average(checkpoints, weights=weights), expected)
    # From a generator, only one checkpoint is in memory at a time.
    check(ok.average(fine_tuned(published), weights=weights), expected)

    print_header()
    print_speed_up(
        f"Weighted average of {COPIES} checkpoints",
        lambda: average_with_numpy(checkpoints, weights),
        lambda: ok.average(checkpoints, weights=weights),
    )
    print(f"\nEvery tensor matches NumPy's. opkiln had {ok.get_num_threads()} thread(s).")


if __name__ == "__main__":
    main()
