"""Objects that look like arguments and are not."""

import numpy as np

import opkiln as ok


class CallersError(Exception):
    """Raised by an argument's own code. An op may let it through."""


class Failing:
    """Every protocol that it offers raises."""

    def _fail(self, *args, **kwargs):
        raise CallersError

    __index__ = __float__ = __len__ = __iter__ = __getitem__ = __array__ = _fail


class Claiming:
    """A sequence whose length is not the number of its items."""

    def __init__(self, length, items):
        self._length, self._items = length, items

    def __len__(self):
        return self._length

    def __getitem__(self, index):
        return self._items[index]


def returning(value):
    return lambda *args, **kwargs: value


def having(**results):
    """An object with a method of each name, which returns the given value."""
    return type("Having", (), {name: returning(value) for name, value in results.items()})()


def vast(*shape, dtype="f4"):
    """A read-only array of any size in the memory of one item."""
    return np.broadcast_to(np.ones((), dtype), shape)


def nested(depth):
    value = 1
    for _ in range(depth):
        value = [value]
    return value


def holding_itself():
    items = []
    items += [items, items]
    return items


def stale_stand_in():
    kept = []
    ok.Program(lambda x: kept.append(x) or x, np.ones((2, 3), "f4"))
    return kept[0]


def tensorflow_dtype(name):
    """What opkiln reads of `tf.float32` and its like, without TensorFlow."""
    members = {"name": name, "__repr__": lambda _: f"tf.{name}"}
    return type("DType", (), {"__module__": "tensorflow.python.framework.dtypes", **members})()


def torch_dtype(name):
    """The same for `torch.float32`."""
    return type("dtype", (), {"__module__": "torch", "__repr__": lambda _: f"torch.{name}"})()
