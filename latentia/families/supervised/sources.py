"""Which columns a model reads and how, and which rows it can read."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from latentia.errors import DataError, InputError
from latentia.families.specs.supervised import SupervisedSpec
from latentia.features.column import Column
from latentia.features.selection import choose_columns, require_variation
from latentia.tables.columns import require_column
from latentia.tables.notes import listed_rows
from latentia.tables.pictures import is_picture_column

if TYPE_CHECKING:
    from latentia.families.supervised.molecules import Molecules


@dataclass(frozen=True)
class Sources:
    columns: list[str]
    molecules: list[str]
    images: list[str]

    @classmethod
    def choose(
        cls, spec: SupervisedSpec, frame: pd.DataFrame, targets: list[str], subjects: list[str], warnings: list[str]
    ) -> Self:
        molecules, images, named = (
            list(dict.fromkeys(require_column(frame, name, f"`{field}` names it") for name in names))
            for field, names in (("molecules", spec.molecules), ("images", spec.images), ("inputs", spec.inputs or []))
        )
        if leaked := [name for name in (*molecules, *images, *named) if name in targets]:
            raise InputError(f"Column {leaked[0]} is both a target and an input. Remove it from one of them.")
        for name in images:
            if not is_picture_column(frame[name]):
                raise DataError("`images` names a column with no pictures. Upload a ZIP or an .npz.", column=name)
        by_default = spec.inputs is None and not molecules and not images
        candidates = [name for name in frame.columns if name not in targets] if by_default else named
        images += [name for name in candidates if name not in images and is_picture_column(frame[name])]
        if by_default and not images:
            if smiles := [name for name in candidates if "smiles" in name.casefold() and frame[name].dtype.kind == "O"]:
                raise InputError(
                    f"Column {smiles[0]} seems to hold molecules. Name it in `molecules`, or list the other `inputs`."
                )
            chosen, notes = choose_columns(frame, None, field="inputs", besides=[*targets, *subjects])
        else:
            ordinary = [name for name in named if name not in (*molecules, *images)]
            chosen, notes = choose_columns(frame, ordinary, field="inputs")
        warnings += notes
        if not molecules and not images:
            require_variation(chosen)
        sources = cls([column.name for column in chosen if column.kind != "constant"], molecules, images)
        sources._check_options(spec)
        return sources

    @property
    def names(self) -> list[str]:
        return [*self.columns, *self.molecules, *self.images]

    def learn_columns(self, training: pd.DataFrame) -> list[Column]:
        return choose_columns(training, self.columns, field="inputs")[0]

    def read_molecules(self, frame: pd.DataFrame) -> list["Molecules"]:
        if not self.molecules:
            return []
        require_extra("rdkit", "molecules")
        from latentia.families.supervised.molecules import Molecules

        return [Molecules.read(frame[_found(frame, name)]) for name in self.molecules]

    def pictures(self, frame: pd.DataFrame) -> list[pd.Series]:
        return [frame[_found(frame, name)] for name in self.images]

    def readable(
        self, frame: pd.DataFrame, molecules: list["Molecules"], outcome: str, warnings: list[str]
    ) -> NDArray[np.bool_]:
        """Which rows have every molecule and picture. `outcome` tells the user what becomes of the others."""
        present = [read.positions >= 0 for read in molecules]
        present += [cells.notna().to_numpy() for cells in self.pictures(frame)]
        for name, has in zip([*self.molecules, *self.images], present, strict=True):
            if not has.all():
                what = "SMILES that RDKit can read" if name in self.molecules else "picture"
                warnings.append(f"Column {name} has no {what} in {listed_rows(frame.index[~has].tolist())}. {outcome}")
        return np.all([np.ones(len(frame), bool), *present], axis=0)

    def _check_options(self, spec: SupervisedSpec) -> None:
        if self.molecules:
            require_extra("rdkit", "molecules")
        if spec.encoder and not self.images:
            raise InputError("`encoder` reads pictures, and the model has none. Name their column in `images`.")
        if spec.encoder or not self.images:
            if spec.picture_size:
                raise InputError("`picture_size` is for pictures that the CNN reads, with no `encoder`. Remove it.")
            if isinstance(spec.augment, list) and set(spec.augment) - {"noise"}:
                raise InputError(
                    "`augment` can only add noise here: the rest is for the CNN's pictures. Set it to true."
                )
        if spec.encoder:
            require_extra("timm", "pretrained")
            from latentia.families.supervised.pretrained import check_encoder

            check_encoder(spec.encoder)


def require_extra(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"This model needs {package}, which the service lacks. Install Latentia's `{extra}` extra.")


def _found(frame: pd.DataFrame, name: str) -> str:
    return require_column(frame, name, "the model reads it")
