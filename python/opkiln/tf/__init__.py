"""Ops that follow TensorFlow's conventions. It does not import TensorFlow."""

from opkiln.tf import raw_ops

__all__ = ["raw_ops"]
