"""From a model and its cases to the tables that the kernel steps."""
