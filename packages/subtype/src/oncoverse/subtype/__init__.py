"""Label the lineages and subtypes of the tumour microenvironment."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from oncoverse.core.lazy import lazy_modules

if TYPE_CHECKING:
    from . import datasets, get, io, pl, tl
    from ._references.base import Reference

__version__ = version("oncoverse-subtype")
__all__ = ["Reference", "datasets", "get", "io", "pl", "tl"]
_find_module, __dir__ = lazy_modules(__name__, __all__)


def __getattr__(name: str) -> Any:
    if name == "Reference":
        return import_module("._references.base", __name__).Reference
    return _find_module(name)
