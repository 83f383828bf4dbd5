import numpy as np
import pytest
from scipy.io import loadmat, savemat

import hemalum
from hemalum.color.assignment import TREE
from tests.color.plain import four_classes

MATRIX = np.random.default_rng(0).normal(size=(3, 4))


def test_a_bare_matlab_matrix_loads_with_the_default_tree(tmp_path):
    workspace = {"rgb": four_classes(0)[0], "classifier": MATRIX}
    savemat(tmp_path / "lab.mat", workspace, do_compression=True)
    loaded = hemalum.load_classifier(tmp_path / "lab.mat")
    assert np.array_equal(loaded, MATRIX) and loaded.tree == TREE


def test_a_stack_and_its_tree_are_saved_as_matlab_holds_them(tmp_path):
    stack, tree = np.array([MATRIX, -MATRIX]), [([0, 1], [2, 3]), (0, 1), (3, 2)]
    hemalum.save_classifier(tmp_path / "c.mat", stack, tree=tree)
    stored = loadmat(tmp_path / "c.mat")
    assert np.array_equal(stored["classifier"][:, :, 1], -MATRIX)
    assert stored["tree"].shape == (3, 2) and stored["tree"][0, 1].tolist() == [[2, 3]]
    rgb, loaded = four_classes(0, noise=80)[0], hemalum.load_classifier(tmp_path / "c.mat")
    expected = hemalum.color_classify(rgb, stack, tree=tree)
    assert np.array_equal(hemalum.color_classify(rgb, loaded), expected)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"planes": MATRIX}, "no variable 'classifier' among planes"),
        ({"classifier": MATRIX.T}, "3 x 4"),
        ({"classifier": MATRIX * np.nan}, "finite"),
        ({"classifier": np.zeros((500, 500))}, "too large"),
        ({"classifier": "planes"}, "not a MATLAB classifier"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "-v7"),
        (b"not a mat file" * 20, "damaged"),
        (b"", "damaged"),
        (None, "no such file"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, cause):
    path = tmp_path / "c.mat"
    if isinstance(content, dict):
        savemat(path, content)
    elif content is not None:
        path.write_bytes(content)
    with pytest.raises(hemalum.HemalumError, match=f"c.mat: .*{cause}"):
        hemalum.load_classifier(path)
