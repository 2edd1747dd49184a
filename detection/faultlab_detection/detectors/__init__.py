"""The built-in detectors, one to a module.

The module `hlle_distance` is the detector `hlle-distance`, and its class is `DETECTOR`.
"""
