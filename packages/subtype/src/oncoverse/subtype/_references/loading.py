"""Find the reference that a name or a path stands for."""

import os
from functools import cache
from importlib import import_module
from importlib.resources import files
from pathlib import Path

from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.core.modelfile import ModelFile

from .base import Reference

# The module and the class of each kind of file. A module is imported only if its kind is opened.
_KINDS = {
    "subtype-network": ("network", "NetworkReference"),
    "subtype-linear": ("linear", "LinearReference"),
    "subtype-multinomial": ("multinomial", "MultinomialReference"),
    "subtype-atlases": ("atlases", "AtlasSet"),
}


def load_reference(source: str | os.PathLike[str]) -> Reference:
    if source == "builtin":
        source = str(files("oncoverse.subtype") / "data/builtin.npz")
    elif source == "sccancer2":
        return import_module(".published", __package__).sccancer2()
    if not isinstance(source, str | os.PathLike) or not Path(source).is_file():
        raise InputError(
            f"{source!r} is not a reference. Give 'builtin', 'sccancer2', what subtype.tl.train returned, "
            "or the path of a saved reference."
        )
    file = ModelFile.load(source, kind=tuple(_KINDS))
    module, name = _KINDS[file.kind]
    try:
        return getattr(import_module(f".{module}", __package__), name)._from_file(file)
    except (KeyError, TypeError, ValueError) as error:
        raise ModelFileError(f"{source} is not a whole reference ({error}). Save it again.") from error


@cache
def builtin() -> Reference:
    """Give the one copy that tools share. `load_reference` gives users their own."""
    return load_reference("builtin")
