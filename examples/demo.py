"""Three array jobs, checked against NumPy and timed beside it, and then a real model."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from side_by_side import median_ms, print_header, print_speed_up

import opkiln as ok

Job = Callable[[], NDArray[Any]]


def compare(title: str, with_numpy: Job, with_opkiln: Job, tolerance: float = 0) -> None:
    np.testing.assert_allclose(with_opkiln(), with_numpy(), rtol=0, atol=tolerance, strict=True)
    print_speed_up(title, with_numpy, with_opkiln)


def add_alpha_channel(rng: np.random.Generator) -> None:
    rgb = rng.integers(0, 256, (1080, 1920, 3), dtype=np.uint8)
    alpha = ok.fill((1080, 1920, 1), 255, np.uint8)
    compare(
        "Add an alpha channel to a 1080p image",
        lambda: np.concatenate([rgb, alpha], axis=-1),
        lambda: ok.concat([rgb, alpha], axis=-1),
    )


def collate_batch(rng: np.random.Generator) -> None:
    samples = [rng.integers(0, 50_000, 128, dtype=np.int32) for _ in range(1024)]
    compare(
        "Collate a batch of 1024 samples of 128 tokens",
        lambda: np.stack(samples),
        lambda: ok.stack(samples),
    )


def average_models(rng: np.random.Generator) -> None:
    """Federated averaging: each client's model counts by its share of the training data."""
    models = [rng.standard_normal(1_000_000, dtype=np.float32) for _ in range(8)]
    shares: list[float] = rng.dirichlet(np.ones(len(models))).tolist()

    def with_numpy() -> NDArray[np.float32]:
        total = shares[0] * models[0]
        for share, model in zip(shares[1:], models[1:], strict=True):
            total += share * model
        return total

    compare(
        "Average 8 sets of a million weights",
        with_numpy,
        lambda: ok.add_n(models, weights=shares),
        tolerance=1e-5,  # A few float32 roundings of values below 8.
    )


def search_sentences() -> None:
    from nearest_sentence import MODEL, SENTENCES, Embedder

    try:
        embed = Embedder("cpu")
    except OSError:
        print(f"\nThe Hugging Face hub cannot be reached, so {MODEL} was not run.")
        return
    query = "How do I bake bread?"
    best = SENTENCES[int(ok.argmax(ok.matmul(embed(SENTENCES), embed([query])[0])))]
    print(f"\n{MODEL} embeds a sentence in {median_ms(lambda: embed([query])):.1f} ms.")
    print(f"The nearest to {query!r} is {best!r}")


def main() -> None:
    rng = np.random.default_rng(0)
    print_header()
    add_alpha_channel(rng)
    collate_batch(rng)
    average_models(rng)
    print(f"\nEvery result matches NumPy's. opkiln had {ok.get_num_threads()} thread(s).")
    search_sentences()


if __name__ == "__main__":
    main()
