from .errors import FaultlabError as FaultlabError
