"""The names under which PopRT's reference lists its sessions."""

from poprt._session import InferenceSession as ORTBackend
from poprt.backend import Backend

__all__ = ["Backend", "ORTBackend"]
