"""Suites, datasets and recordings."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from faultlab_datasets import *  # noqa: F403
else:
    from faultlab_datasets import __all__, __dir__, __getattr__  # noqa: F401
