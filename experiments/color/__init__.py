"""The color-segmentation study of Kothari et al. 2011, repeated on public images."""
