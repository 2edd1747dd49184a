"""From a pandapower network to a circuit of resistors, inductors and capacitors."""
