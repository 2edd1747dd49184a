"""The smallest detector: faultlab bench data/paper.h5 examples/peak_current.py"""


def score(record):
    return abs(record.i).max(axis=1)
