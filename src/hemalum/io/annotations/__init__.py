"""Annotations of QuPath, ImageScope, ASAP, ImageJ and spreadsheets, read into one form."""

from hemalum.io.annotations.read import SUFFIXES, annotations_on, read_annotations
from hemalum.io.annotations.shapes import Annotation

__all__ = ["SUFFIXES", "Annotation", "annotations_on", "read_annotations"]
