"""Rows as the tensors that a network reads."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentia.errors import LimitError
from latentia.families.base import Artifact
from latentia.families.specs.supervised import SupervisedSpec
from latentia.families.supervised.sources import Sources, require_extra
from latentia.features.inputs import MOST_CELLS, InputCoding
from latentia.networks.layers import PictureShape
from latentia.networks.weights import weights_of
from latentia.runtime import Runtime
from latentia.tables.pictures import decode_pictures, picture_shapes

if TYPE_CHECKING:
    from latentia.families.supervised.molecules import Molecules
    from latentia.families.supervised.pretrained import Encoder

LONGEST_SIDE = 64
SHORTEST_SIDE = 8
# Beyond this many standard deviations a feature grows as its log, so that one wild cell cannot sway a fit.
TAIL = 4.0
NORMAL_DECILE_RANGE = 2.563
SAMPLE = 2_000
# About what a molecule or an encoded picture comes to.
DERIVED_WIDTH = 2_500

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class Inputs:
    features: Tensor
    pictures: list[Tensor]

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Tensor) -> "Inputs":
        return Inputs(self.features.index_select(0, rows), [pixels[rows] for pixels in self.pictures])

    def __getitem__(self, rows: slice) -> "Inputs":
        return Inputs(self.features[rows], [pixels[rows] for pixels in self.pictures])

    def flipped(self) -> "Inputs":
        return Inputs(self.features, [pixels.flip(3) for pixels in self.pictures])

    def to(self, device: torch.device) -> "Inputs":
        return Inputs(self.features.to(device), [pixels.to(device) for pixels in self.pictures])


@dataclass(frozen=True)
class Reader:
    """Features are the coded columns, then those *derived* from molecules and by a pretrained encoder."""

    sources: Sources
    coding: InputCoding
    shapes: list[PictureShape]  # of the pictures that the CNN reads
    descriptors: list[str]
    encoder: "Encoder | None"
    centre: Matrix
    scale: Matrix

    @classmethod
    def learn(
        cls,
        spec: SupervisedSpec,
        sources: Sources,
        frame: pd.DataFrame,
        molecules: list["Molecules"],
        training: NDArray[np.bool_],
        runtime: Runtime,
    ) -> tuple[Self, Inputs]:
        """A reader that has learned from the `training` rows alone, and the whole frame as it reads it."""
        trained = frame[training]
        coding = _robust_coding(sources, trained)
        descriptors, encoder = [], None
        if molecules:
            from latentia.families.supervised.molecules import descriptor_names

            descriptors = descriptor_names()
        if spec.encoder:
            from latentia.families.supervised.pretrained import Encoder

            encoder = Encoder.download(spec.encoder)
            encoder.network.to(runtime.device)
        nothing = np.zeros(0, np.float32)
        reader = cls(sources, coding, shapes_for(spec, sources, trained), descriptors, encoder, nothing, nothing)
        reader._require_room(len(frame))
        derived, is_count = reader._derived(frame, molecules, runtime)
        if encoder:
            encoder.network.cpu()
        known = pd.DataFrame(derived[training], copy=False)
        sd = known.std().to_numpy(np.float32)
        # Scaling a count would make the rarest substructures the loudest.
        scale = np.where(is_count | ~(sd > 1e-6), np.float32(1), sd)
        reader = replace(reader, centre=known.mean().fillna(0).to_numpy(np.float32), scale=scale)
        return reader, reader._assembled(frame, derived, [])

    @classmethod
    def from_artifact(cls, artifact: Artifact) -> Self:
        state, encoder = artifact.state, None
        if state["encoder"]:
            require_extra("timm", "pretrained")
            from latentia.families.supervised.pretrained import Encoder

            encoder = Encoder.load(state["encoder"], artifact.arrays, "encoder.")
        return cls(
            Sources(**state["sources"]),
            InputCoding.from_json(state["coding"]),
            [tuple(shape) for shape in state["shapes"]],
            state["descriptors"],
            encoder,
            artifact.arrays["centre"],
            artifact.arrays["scale"],
        )

    def to_artifact(self) -> Artifact:
        state = {
            "sources": asdict(self.sources),
            "coding": self.coding.to_json(),
            "shapes": self.shapes,
            "descriptors": self.descriptors,
            "encoder": self.encoder.settings if self.encoder else None,
        }
        weights = weights_of(self.encoder.network, "encoder.") if self.encoder else {}
        return Artifact(state, {"centre": self.centre, "scale": self.scale} | weights)

    @property
    def width(self) -> int:
        return self.coding.width + len(self.centre)

    def read(
        self, frame: pd.DataFrame, runtime: Runtime, outcome: str, warnings: list[str]
    ) -> tuple[Inputs, NDArray[np.bool_]]:
        """The inputs, which are always finite, and which rows could be read. `outcome` is the fate of the rest."""
        self._require_room(len(frame))
        molecules = self.sources.read_molecules(frame)
        readable = self.sources.readable(frame, molecules, outcome, warnings)
        return self._assembled(frame, self._derived(frame, molecules, runtime)[0], warnings), readable

    def _derived(
        self, frame: pd.DataFrame, molecules: list["Molecules"], runtime: Runtime
    ) -> tuple[Matrix, NDArray[np.bool_]]:
        """Unscaled features, and which of them are a fingerprint's counts."""
        blocks = [read.features(self.descriptors, runtime) for read in molecules]
        is_count = [np.arange(block.shape[1]) >= len(self.descriptors) for block in blocks]
        for cells in self.sources.pictures(frame) if self.encoder else []:
            assert self.encoder
            blocks.append(self.encoder.features(cells, runtime))
            is_count.append(np.zeros(blocks[-1].shape[1], bool))
        return np.concatenate([np.zeros((len(frame), 0), np.float32), *blocks], 1), np.concatenate(
            [np.zeros(0, bool), *is_count]
        )

    def _assembled(self, frame: pd.DataFrame, derived: Matrix, warnings: list[str]) -> Inputs:
        features = self.coding.matrix(frame, warnings)
        if derived.size:
            derived -= self.centre
            derived /= self.scale
            features = np.hstack([features, np.nan_to_num(derived, copy=False)])
        far = np.flatnonzero(np.abs(features) > TAIL)
        wild = features.flat[far]
        features.flat[far] = np.sign(wild) * (TAIL + np.log1p(np.abs(wild) - TAIL))
        pictures = [
            torch.from_numpy(decode_pictures(cells, channels=channels, height=height, width=width)).nan_to_num_()
            for cells, (channels, height, width) in zip(self.sources.pictures(frame), self.shapes, strict=False)
        ]
        return Inputs(torch.from_numpy(features), pictures)

    def _require_room(self, rows: int) -> None:
        require_room(rows, self.sources, self.coding.width, self.shapes)


def _robust_coding(sources: Sources, training: pd.DataFrame) -> InputCoding:
    """A long tail, or one 9999, would inflate a column's standard deviation until its other values looked equal."""
    coding = InputCoding.learn(training, sources.learn_columns(training))
    moments = list(coding.moments)
    for at, column in enumerate(coding.columns):
        if not column.has_levels:
            values = column.values(training)
            filled = values[~np.isnan(values)]
            low, median, high = np.quantile(filled[:: 1 + len(filled) // SAMPLE], [0.1, 0.5, 0.9])
            if 0 < (spread := (high - low) / NORMAL_DECILE_RANGE) < moments[at][1] / 2:
                moments[at] = [float(median), float(spread)]
    return replace(coding, moments=moments)


def shapes_for(spec: SupervisedSpec, sources: Sources, training: pd.DataFrame) -> list[PictureShape]:
    """The median shape of each column that the CNN reads, scaled to `picture_size`."""
    shapes = []
    for cells in [] if spec.encoder else sources.pictures(training):
        found = picture_shapes(cells.dropna())
        sides = np.median(found[:, 1:], axis=0)
        longest = spec.picture_size or min(sides.max(), LONGEST_SIDE)
        height, width = np.maximum(np.rint(sides * longest / sides.max()), SHORTEST_SIDE)
        shapes.append((int(found[:, 0].max()), int(height), int(width)))
    return shapes


def require_room(rows: int, sources: Sources, coded_width: int, shapes: list[PictureShape]) -> None:
    derived = len(sources.molecules) + len(sources.images) - len(shapes)
    width = coded_width + DERIVED_WIDTH * derived + sum(int(np.prod(shape)) for shape in shapes)
    if rows * width > MOST_CELLS:
        raise LimitError(
            f"{rows:,} rows of about {width:,} features and pixels pass the limit of {MOST_CELLS:,} numbers. "
            "Use fewer rows, fewer inputs or a smaller `picture_size`."
        )
