"""Inputs, references and checks that the test files share."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
