import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hemalum.core.errors import HemalumError
from hemalum.io import models
from hemalum.io.models import load_model, model_hash, save_model
from hemalum.models.cell_types.neighbors import NeighborModel

LAYERS = np.ones((NeighborModel.feature_count + 1, 4), np.float32), np.ones((5, 2), np.float32)
MODEL = NeighborModel(("Tumor", "Other"), "Other", *LAYERS)


@pytest.fixture
def path(tmp_path):
    save_model(MODEL, tmp_path / "my.model")
    return tmp_path / "my.model"


def rewrite(path, header=(), **arrays):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files["model.json"] = json.dumps(json.loads(files["model.json"]) | dict(header))
    for name, array in arrays.items():
        np.save(data := io.BytesIO(), array, allow_pickle=True)
        files[f"{name}.npy"] = data.getvalue()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)


def test_a_model_comes_back_as_it_was(path):
    loaded = load_model(path, "regions", "cell-types")
    assert (loaded.classes, model_hash(loaded)) == (MODEL.classes, model_hash(MODEL))


def test_the_wrong_kind(path):
    with pytest.raises(HemalumError, match=r"my\.model: a cell-types model, but a nuclei model"):
        load_model(path, "nuclei")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"header": {"format": 99}}, "newer"),
        ({"header": {"format": 99, "kind": None}}, "newer"),
        ({"header": {"learner": "os:system"}}, "newer"),
        ({"header": {"fields": {"classes": "ab", "unmarked": ""}}}, "damaged"),
        ({"header": {"fields": []}}, "damaged"),
        ({"output": np.ones((5, 3), np.float32)}, "damaged.*do not fit"),
        ({"output": np.full((5, 2), np.nan, np.float32)}, "damaged.*not finite"),
        ({"extra": np.ones(1)}, "damaged"),
    ],
)
def test_newer_or_damaged(path, change, cause):
    rewrite(path, **change)
    with pytest.raises(HemalumError, match=f"my.model: .*{cause}"):
        load_model(path)


def test_any_cut_or_changed_byte_is_refused_or_harmless(path):
    good = path.read_bytes()
    for place in range(len(good)):
        for data in (good[:place], good[:place] + bytes([good[place] ^ 0x55]) + good[place + 1 :]):
            path.write_bytes(data)
            try:
                assert model_hash(load_model(path)) == model_hash(MODEL)
            except HemalumError as error:
                assert "my.model" in str(error)


def test_a_pickle_is_never_run(path, tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    rewrite(path, output=np.array([Toucher()]))
    with pytest.raises(HemalumError, match="damaged"):
        load_model(path)
    assert not (tmp_path / "touched").exists()


def test_a_small_file_cannot_unpack_past_the_limit(path, monkeypatch):
    monkeypatch.setattr(models, "MAX_BYTES", 2**20)
    rewrite(path, output=np.zeros(2**20, np.float32))
    assert path.stat().st_size < 10_000
    with pytest.raises(HemalumError, match="limit of 1 MB"):
        load_model(path)
