"""Independent solutions, built from the published values and never from faultlab's circuit."""
