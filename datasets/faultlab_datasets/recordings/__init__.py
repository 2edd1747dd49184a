"""Real recordings: COMTRADE and CSV, in and out."""
