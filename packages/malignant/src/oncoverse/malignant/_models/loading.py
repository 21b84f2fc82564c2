"""Find the model that a name or a path stands for."""

import os
from pathlib import Path

from oncoverse.core.errors import InputError, ModelFileError
from oncoverse.core.modelfile import ModelFile

from .base import Model
from .network import Network, default_network

KINDS: dict[str, type[Model]] = {model.kind: model for model in (Network,)}


def load_model(path: str | os.PathLike[str]) -> Model:
    file = ModelFile.load(path, kind=tuple(KINDS))
    try:
        return KINDS[file.kind](file)
    except (KeyError, IndexError, ValueError) as error:
        raise ModelFileError(f"{path} is not a whole malignant model ({error!r}). Train it again.") from error


def resolve_model(model: str | os.PathLike[str] | Model) -> Model:
    if isinstance(model, Model):
        return model
    if model == "default":
        return default_network()
    if not isinstance(model, str | os.PathLike) or not Path(model).is_file():
        raise InputError(f"model={model!r} is neither 'default' nor the path of a model file.")
    return load_model(model)
