"""Detection and clustering of a signal that arrives in chunks, in bounded memory."""
