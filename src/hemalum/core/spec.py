"""What a model says of itself, so that no step need know which model it has."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelSpec:
    """A model's contract with the pipeline.

    Attributes
    ----------
    mpp
        The pixel size that it works at, in µm.
    input
        The form of the pixels that it reads.
    outputs
        The names of the maps or columns that it gives.
    stain
        `H&E` or `H-DAB` if it learned from that alone, else `unclear`.
    learned_from
        The fingerprints of its training images.
    """

    mpp: float
    input: str
    outputs: tuple[str, ...]
    classes: tuple[str, ...] = ()
    stain: str = "unclear"
    learned_from: tuple[str, ...] = ()

    def stain_checks(self, kind: str, stain: str) -> list[str]:
        """A reason for doubt, if an image of `stain` is unlike all that the model has seen."""
        if {self.stain, stain} != {"H&E", "H-DAB"}:
            return []
        return [
            f"The {kind} model was trained on {self.stain}, but this looks like {stain}, "
            f"so its {kind} are probably wrong."
        ]
