"""Find the model that a name or a path stands for."""

import os
from collections.abc import Callable
from pathlib import Path

from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.core.modelfile import ModelFile

from .base import Model
from .linear import Linear
from .network import Network, default_network
from .published import PUBLISHED
from .trees import Trees

KINDS: dict[str, type[Model]] = {model.kind: model for model in (Network, Linear, Trees)}
KINDS["malignant-network"] = Network  # A network without an atlas.
NAMED: dict[str, Callable[[], Model]] = {"default": default_network, **PUBLISHED}


def load_model(path: str | os.PathLike[str]) -> Model:
    file = ModelFile.load(path, kind=tuple(KINDS))
    try:
        return KINDS[file.kind](file)
    except (KeyError, IndexError, ValueError) as error:
        raise ModelFileError(f"{path} is not a whole malignant model ({error!r}). Train it again.") from error


def resolve_model(model: str | os.PathLike[str] | Model) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str) and model.lower() in NAMED:
        return NAMED[model.lower()]()
    if not isinstance(model, str | os.PathLike) or not Path(model).is_file():
        raise InputError(
            f"model={model!r} is neither {', '.join(map(repr, NAMED))}, a model from tl.train, "
            "nor the path of a model file."
        )
    return load_model(model)
