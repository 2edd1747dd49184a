"""The vocabulary of the label table."""

FAULT_TYPES = ("AG", "BG", "CG", "ABG", "BCG", "CAG", "AB", "BC", "CA", "ABCG", "ABC")
FAULT_EVENTS = ("fault", "high_impedance_fault")
SPLITS = ("train", "validation", "test")

ABSENT = -1
"""In a column of whole numbers, that the case has no such value. Other numbers use NaN."""
