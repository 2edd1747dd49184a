"""The vocabulary of the label table."""

import re
import unicodedata

FAULT_TYPES = ("AG", "BG", "CG", "ABG", "BCG", "CAG", "AB", "BC", "CA", "ABCG", "ABC")
FAULT_EVENTS = ("fault", "high_impedance_fault")
SPLITS = ("train", "validation", "test")

ABSENT = -1
"""In a column of whole numbers, that the case has no such value. Other numbers use NaN."""


def spelled(fault_type: str) -> str:
    """Our spelling: CAG for a-c-g, ACN or L1-L3-E. What is no fault type comes back as it is."""
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", fault_type)).upper()
    letters = re.sub(r"L([123])", lambda found: " ABC"[int(found[1])], letters)
    letters = re.sub(r"[NE]", "G", letters)
    return next((known for known in FAULT_TYPES if sorted(known) == sorted(letters)), fault_type)
