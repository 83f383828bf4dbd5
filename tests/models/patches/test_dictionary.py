import numpy as np
import pytest

from hemalum.core.errors import HemalumError
from hemalum.models.patches.dictionary import class_probabilities, learn_dictionary


def textures(seed, side=64):
    """Bands of a dark flat, a bright flat, and a checkerboard of the two, with noise."""
    y, x = np.indices((side, side))
    labels = (x // 11 % 3).astype(np.uint8)
    gray = np.where(labels == 2, (x + y) % 2, labels)
    return np.random.default_rng(seed).normal(gray[..., None], 0.2, (side, side, 3)), labels


def plain_map(image, dictionary, stride):
    size = dictionary.labels.shape[1]
    reach = size // 2
    padded = np.pad(image, [(reach, reach), (reach, reach), (0, 0)], mode="symmetric")
    atoms = dictionary.atoms @ dictionary.basis.T + dictionary.mean
    total = np.zeros((*padded.shape[:2], dictionary.labels.shape[3]))
    overlaps = np.zeros((*padded.shape[:2], 1))
    for y in range(0, image.shape[0], stride):
        for x in range(0, image.shape[1], stride):
            window = np.s_[y : y + size, x : x + size]
            nearest = np.linalg.norm(atoms - padded[window].ravel(), axis=1).argmin()
            total[window] += dictionary.labels[nearest]
            overlaps[window] += 1
    inner = np.s_[reach:-reach, reach:-reach]
    return total[inner] / overlaps[inner]


@pytest.mark.parametrize(("size", "stride"), [(5, 1), (5, 3), (9, 2)])
@pytest.mark.parametrize("shape", [(1, 1), (17, 30)])
def test_the_map_matches_the_plain_one(size, stride, shape):
    image, labels = textures(0, 32)
    dictionary = learn_dictionary([image], [labels], n_classes=3, size=size, atoms=200, rounds=2)
    other = textures(1)[0][: shape[0], : shape[1]]
    found = class_probabilities(other, dictionary, stride=stride, exact=True)
    np.testing.assert_allclose(found, plain_map(other, dictionary, stride), atol=1e-5)


@pytest.mark.parametrize("labeled_rows", [1, 16], ids=["masks", "scribbles"])
def test_learns_classes_that_only_texture_tells_apart(labeled_rows):
    image, labels = textures(0)
    labels[np.arange(64) % labeled_rows > 0] = 255
    dictionary = learn_dictionary([image], [labels], n_classes=3, size=5, atoms=200, patches=8000)
    dictionary.check(channels=3, n_classes=3)
    other, truth = textures(1)
    assert (class_probabilities(other, dictionary).argmax(axis=2) == truth).mean() > 0.95


def test_patches_that_disagree_with_the_ideal_carry_no_weight():
    # One atom of one pixel: class 0 is the ideal, so only its values make the mean.
    image, labels = np.float32([[[1], [2], [3], [10]]]), np.uint8([[0, 0, 0, 1]])
    learned = learn_dictionary([image], [labels], n_classes=2, size=1, atoms=1)
    assert (learned.atoms @ learned.basis.T + learned.mean).item() == pytest.approx(2)
    assert learned.labels.ravel() == pytest.approx([1, 0])


def test_no_labels_are_refused():
    with pytest.raises(HemalumError, match="no pixel is labeled"):
        learn_dictionary([np.zeros((4, 4, 3))], [np.full((4, 4), 255)], n_classes=2)
