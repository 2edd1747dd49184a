"""From a suite to a dataset."""
