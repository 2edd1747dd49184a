"""The error of the whole project, for the packages that may not import the simulator."""

from faultlab_simulator.errors import FaultlabError

__all__ = ["FaultlabError"]
