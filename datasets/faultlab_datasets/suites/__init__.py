"""Suites: which cases a dataset holds."""
