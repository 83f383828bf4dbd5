"""Method 1 as the paper words it, pixel by pixel, and small images to try it on."""

import numpy as np

COLORS = np.array([(90, 60, 150), (225, 150, 195), (242, 240, 244), (200, 45, 60)])


def four_classes(seed, *, shares=(0.2, 0.5, 0.2, 0.1), gain=(1, 1, 1), noise=8, size=48):
    """Blocks of nuclei, eosin, lumen and blood colors, with their labels from 1."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, (size // 8, size // 8), p=shares).repeat(8, 0).repeat(8, 1)
    rgb = rng.normal(COLORS[labels] * gain, noise)
    return rgb.round().clip(0, 255).astype(np.uint8), (labels + 1).astype(np.uint8)


def normalize(pixels, reference, ranking):
    if ranking == "none":
        return pixels
    ours, theirs = pixels, reference
    if ranking == "color-map":
        ours, theirs = np.unique(pixels, axis=0), np.unique(reference, axis=0)
    out = np.empty_like(pixels)
    for c in range(3):
        ranked = np.sort(ours[:, c])
        first = np.searchsorted(ranked, pixels[:, c], "left") + 1
        last = np.searchsorted(ranked, pixels[:, c], "right")
        rank = np.floor((first + last) / 2 / len(ours) * len(theirs) + 0.5).astype(int)
        out[:, c] = np.sort(theirs[:, c])[rank.clip(1, len(theirs)) - 1]
    return out


def lda(pixels, labels, new):
    classes = np.unique(labels)
    means = np.array([pixels[labels == k].mean(axis=0) for k in classes])
    residuals = pixels - means[np.searchsorted(classes, labels)]
    precision = np.linalg.inv(residuals.T @ residuals / len(pixels) + np.eye(3))
    costs = [
        np.einsum("ni,ij,nj->n", new - mean, precision, new - mean) / 2
        - np.log(np.mean(labels == k))
        for k, mean in zip(classes, means, strict=True)
    ]
    return classes[np.argmin(costs, axis=0)]


def segment(rgb, labelled, ranking):
    pixels, votes = rgb.reshape(-1, 3), []
    for image, labels in labelled:
        reference = image.reshape(-1, 3)
        votes.append(lda(reference, labels.ravel(), normalize(pixels, reference, ranking)))
    first = np.array([np.bincount(column).argmax() for column in np.transpose(votes)])
    return first.reshape(rgb.shape[:2]), lda(pixels, first, pixels).reshape(rgb.shape[:2])
