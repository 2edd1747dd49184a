"""The transient solver and the events that it can solve."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faultlab_simulator import *  # noqa: F403
else:
    from faultlab_simulator import __all__, __dir__, __getattr__  # noqa: F401
