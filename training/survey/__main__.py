"""Rebuild the survey's model: `python -m training.survey WORK`, with `HEMALUM_DATA` set."""

import argparse
import os
from pathlib import Path

import cv2
import numpy as np
import torch

from hemalum.io.models import SHIPPED, save_model
from hemalum.models.survey.model import SurveyModel
from training.survey import fit, networks
from training.survey.staining import Stainer
from training.survey.textures import read_textures
from training.survey.thumbnails import read_thumbnails

# Each network, how it is fitted, and the steps and top learning rate of each of its rounds.
RECIPES = {
    "cover": (networks.Cover, fit.fit_cover, [(2500, 6e-3), (4000, 5e-3)]),
    "palette": (networks.Palette, fit.fit_palette, [(3000, 3e-3), (6000, 3e-3)]),
    "scale": (networks.Scale, fit.fit_scale, [(1500, 4e-3), (4000, 4e-3)]),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.survey", description=__doc__)
    parser.add_argument("work", type=Path, help="holds the checkpoints; a stopped run resumes")
    work, data = parser.parse_args().work, Path(os.environ["HEMALUM_DATA"])
    work.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    material, graphs = fit.Material(Stainer(read_textures(data)), read_thumbnails(data)), []
    for name, (build, fit_round, rounds) in RECIPES.items():
        torch.manual_seed(0)
        network = build()
        for number, (steps, rate) in enumerate(rounds):
            plan = fit.Plan(steps, rate, work / f"{name}-{number}.pt")
            fit_round(network, np.random.default_rng(number), material, plan)
        graphs.append(np.frombuffer(networks.to_onnx(network), np.uint8))
    save_model(SurveyModel(*graphs), SHIPPED / "survey.model")


if __name__ == "__main__":
    main()
