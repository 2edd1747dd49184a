"""Grouping faults by type without their labels."""
