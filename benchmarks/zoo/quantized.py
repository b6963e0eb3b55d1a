"""Smaller forms of the zoo's models, as ONNX Runtime's own tools make them."""

from pathlib import Path
from types import SimpleNamespace

from benchmarks.zoo.inputs import PHOTOS, imagenet


def to_int8(source: Path, path: Path) -> None:
    """Pairs of QuantizeLinear and DequantizeLinear, calibrated on the photos."""
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({"x": photo[None]} for photo in imagenet(len(PHOTOS))["x"])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(source, path, reader, per_channel=True, activation_type=QuantType.QUInt8)


def to_4_bits(source: Path, path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def to_float16(source: Path, path: Path) -> None:
    """Its input and output stay float32."""
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(source), keep_io_types=True), path)
