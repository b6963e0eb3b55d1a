"""The sessions, under the path that applications use in their type annotations."""

from opkiln.ort._session import InferenceSession
from opkiln.ort._values import IOBinding, OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue"]
