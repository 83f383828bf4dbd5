"""Rebuild the survey's model: `python -m training.survey`, with `HEMALUM_DATA` set."""

import os
from pathlib import Path

import cv2
import torch

from hemalum.io.models import SHIPPED, save_model
from training.survey.fit import Material, train
from training.survey.staining import Stainer
from training.survey.textures import read_textures
from training.survey.thumbnails import read_thumbnails

torch.set_num_threads(1)
cv2.setNumThreads(1)
data = Path(os.environ["HEMALUM_DATA"])
material = Material(Stainer(read_textures(data)), read_thumbnails(data))
save_model(train(material, cover=22_000, palette=9_500, scale=12_000), SHIPPED / "survey.model")
