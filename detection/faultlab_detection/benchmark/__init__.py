"""Ranking detectors: each runs in processes of its own, and every one is scored alike."""
