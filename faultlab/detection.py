"""Detectors, clustering and scoring."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faultlab_detection import *  # noqa: F403
else:
    from faultlab_detection import __all__, __dir__, __getattr__  # noqa: F401
