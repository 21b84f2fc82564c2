import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncoverse.core import modelfile
from oncoverse.core.errors import ModelFileError
from oncoverse.core.modelfile import ModelFile

MODEL = ModelFile(
    "toy", {"w": np.arange(6, dtype=np.float16).reshape(2, 3), "g": np.array(["A"])}, {"n": [1, "é"]}
)


def holds_the_model(loaded):
    return (
        loaded.metadata == MODEL.metadata
        and all(np.array_equal(loaded.arrays.get(name), array) for name, array in MODEL.arrays.items())
        and loaded.arrays["w"].dtype == np.float16
    )


@pytest.fixture
def path(tmp_path):
    MODEL.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def test_round_trip_with_the_same_bytes(path):
    loaded = ModelFile.load(path, kind="toy")
    assert holds_the_model(loaded)
    loaded.save(path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()


def test_a_failed_save_keeps_the_old_file(path):
    with pytest.raises(ValueError, match="pickle"):
        ModelFile("toy", {"w": np.array([object()])}, {}).save(path)
    assert holds_the_model(ModelFile.load(path, kind="toy"))
    assert list(path.parent.iterdir()) == [path]


def test_a_private_file_stays_private(path):
    path.chmod(0o600)
    ModelFile.load(path, kind="toy").save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_pickled_arrays_are_refused(path):
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object), allow_pickle=True)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("extra.npy", pickled.getvalue())
    with pytest.raises(ModelFileError, match="pickle"):
        ModelFile.load(path, kind="toy")


def test_other_kinds_versions_and_sizes_are_named(path, monkeypatch):
    with pytest.raises(ModelFileError, match="holds a 'toy' model"):
        ModelFile.load(path, kind="other")
    with zipfile.ZipFile(newer := path.with_name("newer"), "w") as archive:
        archive.writestr("oncoverse.json", json.dumps({"format_version": modelfile.FORMAT_VERSION + 1}))
    with pytest.raises(ModelFileError, match="Upgrade"):
        ModelFile.load(newer, kind="toy")
    monkeypatch.setattr(modelfile, "MAX_UNPACKED_BYTES", 10)
    with pytest.raises(ModelFileError, match="the limit"):
        ModelFile.load(path, kind="toy")


@given(st.floats(0, 0.99))
def test_a_file_cut_short_is_called_damaged(tmp_path_factory, share):
    path = tmp_path_factory.mktemp("cut") / "model.npz"
    MODEL.save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ModelFileError, match="damaged"):
        ModelFile.load(path, kind="toy")
