"""Suites, generation, records and the files that hold them."""

import lazy_loader

# The public names are listed in the stub beside this file, and imported when first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
