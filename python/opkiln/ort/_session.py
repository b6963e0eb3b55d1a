"""InferenceSession."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opkiln import _core
from opkiln._errors import DeviceError, describe
from opkiln._precision import code_of
from opkiln._typing import HostArray
from opkiln.onnx._file import NotAModel
from opkiln.onnx._graph import Graph, TensorInfo
from opkiln.onnx._model import Model, checked_input
from opkiln.onnx._prepare import prepare, with_inputs
from opkiln.onnx._support import Unsupported
from opkiln.ort import _providers
from opkiln.ort._options import RunOptions, SessionOptions
from opkiln.ort._values import IOBinding, OrtValue, type_name
from opkiln.ort.capi import onnxruntime_pybind11_state as errors

_NO_VERSION = 2**63 - 1  # What ONNX Runtime gives for a model without one.
# By the first class that fits. `None` stands for the caller's own choice.
_ERRORS: dict[type[Exception], type[Exception] | None] = {
    FileNotFoundError: errors.NoSuchFile,
    NotAModel: errors.InvalidProtobuf,
    Unsupported: errors.NotImplemented,
    DeviceError: errors.EPFail,
    MemoryError: errors.RuntimeException,
    IndexError: errors.InvalidArgument,
    OSError: errors.Fail,
    OverflowError: None,
    TypeError: None,
    ValueError: None,
}
_CAUGHT = tuple(_ERRORS)
_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seed the random ops of the sessions that are made from now on."""
    global _seed
    _seed = seed % 2**64


def _translated(error: Exception, plain: type[Exception]) -> Exception:
    kind = next(theirs for ours, theirs in _ERRORS.items() if isinstance(error, ours))
    return (kind or plain)(str(error))


@dataclasses.dataclass
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]  # A free dimension is its name, or None.

    def __hash__(self) -> int:
        return hash(self.name)


@dataclasses.dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class _Variant(NamedTuple):
    """How a run's feeds depart from the file. There is a model for each such way."""

    overridden: tuple[str, ...] = ()  # Initializers.
    shaped: tuple[str, ...] = ()  # ONNX Runtime lets an input that is declared a scalar have axes.


def _has_axes(x: Any) -> bool:
    array = x.numpy() if isinstance(x, OrtValue) else x
    return isinstance(array, list) or getattr(array, "ndim", 0) > 0


def _with_options(graph: Graph, options: SessionOptions) -> Graph:
    assert graph.about is not None
    names, sizes = graph.about.dimension_names, options._dimensions

    def fixed(info: TensorInfo) -> TensorInfo:
        pairs = zip(info.shape or (), names.get(info.name, ()), strict=True)
        return info._replace(shape=info.shape and tuple(sizes.get(name, n) for n, name in pairs))

    given = {name: np.array(x.numpy()) for name, x in options._initializers.items()}
    constants = {name: given.get(name, x) for name, x in graph.constants.items()}
    return dataclasses.replace(graph, inputs=tuple(map(fixed, graph.inputs)), constants=constants)


class InferenceSession:
    """A model, from a path or bytes. Several threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(
                f"InferenceSession: the model is {describe(path_or_bytes)}; it must be a path or "
                "bytes"
            )
        # It is private there too, but Optimum reads it.
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options, self._seed = sess_options or SessionOptions(), _seed
        self._threads = min(max(self._options.intra_op_num_threads, 0), 1 << 20)
        self._graph: Graph = self._guarded(errors.InvalidGraph, prepare, path_or_bytes)
        self._graph = _with_options(self._graph, self._options)
        assert self._graph.about is not None
        self._about = self._graph.about
        self._feeds = {info.name: info for info in (*self._graph.inputs, *self._about.overridable)}
        self._scalars = [name for name, info in self._feeds.items() if info.shape == ()]
        self._places = {info.name: i for i, info in enumerate(self._graph.outputs)}
        self.set_providers(providers, provider_options)

    def _guarded(self, plain: type[Exception], function: Callable[..., Any], *args: Any) -> Any:
        """Call it with the session's threads, and raise ONNX Runtime's exceptions."""
        before = _core.limit_threads(self._threads)
        try:
            return function(*args)
        except _CAUGHT as error:
            raise _translated(error, plain) from None
        finally:
            _core.limit_threads(before)

    def _load(self, choice: _providers.Choice, variant: _Variant) -> Model:
        precision = code_of(choice.options.get("precision", "default"))
        graph = with_inputs(
            self._graph, [x for x in self._about.overridable if x.name in variant.overridden]
        )
        inputs = (x._replace(shape=None) if x.name in variant.shaped else x for x in graph.inputs)
        graph = dataclasses.replace(graph, inputs=tuple(inputs))
        model: Model = self._guarded(
            errors.InvalidGraph, Model, graph, choice.device, False, self._seed, precision
        )
        return model

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        choice = _providers.choose(providers, provider_options)
        self._models = {_Variant(): self._load(choice, _Variant())}
        self._choice = choice

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        options = {key: str(value) for key, value in self._choice.options.items()}
        return {self._choice.name: options, _providers.CPU: {}}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def _described(self, infos: Sequence[TensorInfo]) -> list[NodeArg]:
        def shape(info: TensorInfo) -> list[int | str | None]:
            pairs = zip(
                info.shape or (), self._about.dimension_names.get(info.name, ()), strict=True
            )
            return [name or None if size is None else size for size, name in pairs]

        return [NodeArg(info.name, type_name(info.dtype), shape(info)) for info in infos]

    def get_inputs(self) -> list[NodeArg]:
        return self._described(self._graph.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._described([self._feeds.get(y.name, y) for y in self._graph.outputs])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._described(self._about.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        about = self._about
        version = _NO_VERSION if about.version is None else about.version
        texts = about.producer_name, about.graph_name, about.graph_description, about.domain
        return ModelMetadata(*texts, about.description, version, dict(about.metadata))

    def end_profiling(self) -> str:
        """There is no profile, and so no file's name."""
        return ""

    def disable_fallback(self) -> None:
        """A run never moves to another provider."""

    enable_fallback = disable_fallback

    def _input(self, x: Any, info: TensorInfo) -> Any:
        try:
            if isinstance(x, list):
                x = np.array(x, info.dtype)
            return checked_input(x.numpy() if isinstance(x, OrtValue) else x, info)
        except _CAUGHT as error:
            raise errors.InvalidArgument(f"run: {error}") from None

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[HostArray]:
        """Return the named outputs, or all of them. A feed that is None is left out."""
        output_names = () if output_names is None else tuple(output_names)
        input_feed = {name: x for name, x in input_feed.items() if x is not None}
        if missing := [info.name for info in self._graph.inputs if info.name not in input_feed]:
            raise ValueError(f"run: the inputs {missing} are missing from {list(input_feed)}")
        for names, known, what in (
            (input_feed, self._feeds, "input"),
            (output_names, self._places, "output"),
        ):
            for name in names:
                if name not in known:
                    raise errors.InvalidArgument(
                        f"run: there is no {what} {name!r}; the model has {list(known)}"
                    )
        if run_options is not None and run_options.terminate:
            raise errors.Fail("run: the options say to terminate")

        variant = _Variant(
            tuple(x.name for x in self._about.overridable if x.name in input_feed),
            tuple(name for name in self._scalars if _has_axes(input_feed.get(name))),
        )
        if (model := self._models.get(variant)) is None:
            model = self._models[variant] = self._load(self._choice, variant)
        inputs = [self._input(input_feed[info.name], info) for info in model.inputs]
        results = self._guarded(errors.Fail, model._results, inputs)
        return (
            [results[self._places[name]] for name in output_names]
            if output_names
            else list(results)
        )

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[HostArray], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on a new thread, which gives `callback` the outputs, `user_data` and any error."""

        def work() -> None:
            try:
                results, message = self.run(output_names, input_feed, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        iobinding._take(self.run(list(iobinding._targets), iobinding._inputs, run_options))
