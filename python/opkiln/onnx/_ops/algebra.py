"""Einsum, Det and the losses."""

from __future__ import annotations

import collections
import math
from typing import NamedTuple

import numpy as np

import opkiln as ok
from opkiln.onnx._graph import Node
from opkiln.onnx._tracing import Tensor, require, traced


class _Term(NamedTuple):
    """An array with a label for each axis."""

    x: Tensor
    labels: list[str]

    def arranged(self, *groups: list[str]) -> Tensor:
        return ok.transpose(self.x, [self.labels.index(c) for group in groups for c in group])

    def sizes(self, labels: list[str]) -> list[int]:
        return [self.x.shape[self.labels.index(label)] for label in labels]

    def summed(self, kept: list[str]) -> _Term:
        """Sum the axes that nothing else has."""
        axes = tuple(i for i, label in enumerate(self.labels) if label not in kept)
        x = self.x.sum(axes, dtype=self.x.dtype) if axes else self.x
        return _Term(x, [label for label in self.labels if label in kept])

    def diagonal(self) -> _Term:
        """Return it with no label twice."""
        for second, label in enumerate(self.labels):
            if (first := self.labels.index(label)) < second:
                others, n = (
                    [i for i in range(self.x.ndim) if i not in (first, second)],
                    self.x.shape[first],
                )
                require(n == self.x.shape[second], f"the axes {label!r} of an input differ")
                x = ok.transpose(self.x, [*others, first, second])
                x = x.reshape(*x.shape[:-2], n * n)[..., :: n + 1]
                return _Term(x, [*(self.labels[i] for i in others), label]).diagonal()
        return self


def _labels(text: str, rank: int) -> list[str]:
    """The axes of an ellipsis get numbers, counted from the last."""
    before, dots, after = text.partition("...")
    count = rank - len(before) - len(after)
    require(count == 0 or (count > 0 and bool(dots)), f"{text!r} does not have {rank} axes")
    return [*before, *(f"{i:02}" for i in range(count, 0, -1)), *after]


def _product(a: _Term, b: _Term, kept: list[str]) -> _Term:
    a, b = a.summed(kept + b.labels), b.summed(kept + a.labels)
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label in b.labels and label not in kept]
    rows, columns = ([c for c in t.labels if c not in batch + inner] for t in (a, b))
    depth = np.broadcast_shapes(a.sizes(inner), b.sizes(inner))

    def matrices(term: _Term, outer: list[str]) -> Tensor:
        own = term.sizes(batch), term.sizes(outer)
        x = ok.broadcast_to(term.arranged(batch, outer, inner), (*own[0], *own[1], *depth))
        return x.reshape(*own[0], math.prod(own[1]), math.prod(depth))

    y = matrices(a, rows) @ matrices(b, columns).mT
    return _Term(
        y.reshape((*y.shape[:-2], *a.sizes(rows), *b.sizes(columns))), batch + rows + columns
    )


@traced(is_wide=True)
def einsum(node: Node, *operands: Tensor) -> Tensor:
    left, arrow, right = node.attributes["equation"].replace(" ", "").partition("->")
    texts = left.split(",")
    require(len(texts) == len(operands), f"the equation has {len(texts)} operands")
    terms = [_Term(x, _labels(text, x.ndim)) for x, text in zip(operands, texts, strict=True)]
    counts = collections.Counter(label for term in terms for label in term.labels)
    dots = sorted((label for label in counts if label.isdigit()), reverse=True)
    wanted = dots + sorted(c for c in counts if counts[c] == 1 and c not in dots)
    if arrow:
        wanted = _labels(right, len(right) + (len(dots) - 3 if "..." in right else 0))
    require(
        len(counts.keys() & wanted) == len(wanted), f"{right!r} is not made of the inputs' axes"
    )
    result, *rest = (term.diagonal() for term in terms)
    for i, term in enumerate(rest):
        result = _product(result, term, wanted + [c for t in rest[i + 1 :] for c in t.labels])
    return result.summed(wanted).arranged(wanted)


@traced(is_wide=True)
def det(node: Node, x: Tensor) -> Tensor:
    """Gaussian elimination, with the largest item of each column as its pivot."""
    require(x.ndim >= 2 and x.shape[-1] == x.shape[-2], "the matrices must be square")
    result = np.ones(x.shape[:-2], x.dtype)
    while x.shape[-1] > 0:
        best = abs(x[..., :1]).argmax(-2, keepdims=True)
        row = ok.take_along_axis(x, best, -2)
        rest = ok.where(best == np.arange(1, x.shape[-1])[:, None], x[..., :1, :], x[..., 1:, :])
        pivot = row[..., :1]
        result = ok.where(best == 0, pivot, -pivot)[..., 0, 0] * result
        x = rest[..., 1:] - ok.where(pivot == 0, 0, rest[..., :1] / pivot) * row[..., 1:]
    return result


@traced(is_wide=True)
def loss(node: Node, scores: Tensor, targets: Tensor, weights: Tensor = None) -> list[Tensor]:
    fits = targets.shape == scores.shape[:1] + scores.shape[2:] and scores.ndim >= 2
    require(fits, "there must be a target for each set of scores")
    logs = ok.log_softmax(scores, 1) if node.op == "SoftmaxCrossEntropyLoss" else scores
    ignored = node.attributes.get("ignore_index")
    counts = targets == targets if ignored is None else targets != ignored
    classes = ok.where(counts, targets, 0)
    factors = counts.astype(scores.dtype) * (1 if weights is None else ok.take(weights, classes))
    losses = ok.where(counts, -ok.take_along_axis(logs, classes[:, None], 1)[:, 0] * factors, 0)
    reduction = node.attributes.get("reduction", "mean")
    if reduction != "none":
        losses = losses.sum() / factors.sum() if reduction == "mean" else losses.sum()
    return [losses, logs]
