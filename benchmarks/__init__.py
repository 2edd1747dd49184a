"""Timings. `make speed` runs them all; `make speed ONLY=generation` runs one module."""
