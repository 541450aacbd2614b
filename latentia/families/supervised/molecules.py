"""SMILES as numbers: RDKit's descriptors, and counts of substructures and of atom pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors, MACCSkeys, rdFingerprintGenerator

from latentia.runtime import Runtime

BINS = 1024
MACCS_KEYS = 167
FINGERPRINT_WIDTH = 2 * BINS + MACCS_KEYS
# Distances between all atoms take time as the cube of their number.
LONGEST_SMILES = 1_000
# Together these take longer than all the rest, and some grow exponentially with a molecule's size.
SLOW_DESCRIPTORS = ("qed", "BCUT", "Bertz", "Chi3", "Chi4", "Ipc", "AvgIpc", "Kappa3", "Balaban", "SPS", "FpD", "Phi")


@dataclass(frozen=True)
class Molecules:
    """The distinct molecules of a column, and each row's position among them: -1 if it is empty or unreadable."""

    distinct: list[Chem.Mol]
    positions: NDArray[np.intp]

    @classmethod
    def read(cls, cells: pd.Series) -> "Molecules":
        codes, written = pd.factorize(cells)
        settings = Chem.SmilesParserParams()
        settings.parseName = False  # or else "C O" is read as methane, named O
        with rdBase.BlockLogs():
            parsed = [
                Chem.MolFromSmiles(text, settings) if _could_be_smiles(text) else None for text in written.tolist()
            ]
        is_read = np.array([molecule is not None and molecule.GetNumAtoms() > 0 for molecule in parsed], bool)
        places = np.append(np.where(is_read, np.cumsum(is_read) - 1, -1), -1)
        return cls([molecule for molecule, read in zip(parsed, is_read, strict=True) if read], places[codes])

    def scaffolds(self) -> NDArray[np.object_]:
        """Each row's rings and the chains between them. A molecule with no ring is its own scaffold."""

        def scaffold(molecule: Chem.Mol) -> str:
            core = Chem.MurckoDecompose(molecule)
            return Chem.MolToSmiles(core if core.GetNumAtoms() else molecule, isomericSmiles=False)

        with rdBase.BlockLogs():
            return np.array([*map(scaffold, self.distinct), None], object)[self.positions]

    def features(self, descriptors: Sequence[str], runtime: Runtime) -> NDArray[np.float32]:
        """[rows, descriptors then fingerprints]. NaN where there is no molecule, or a descriptor is undefined."""
        functions = [dict(Descriptors.descList)[name] for name in descriptors]
        morgan = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=BINS)
        pairs = rdFingerprintGenerator.GetAtomPairGenerator(fpSize=BINS)
        features = np.full((len(self.distinct) + 1, len(functions) + FINGERPRINT_WIDTH), np.nan, np.float32)
        with rdBase.BlockLogs():
            for row, molecule in zip(features, self.distinct, strict=False):
                runtime.raise_if_cancelled()
                row[:] = np.concatenate(
                    [
                        np.arcsinh([function(molecule) for function in functions]),
                        np.log1p(morgan.GetCountFingerprintAsNumPy(molecule)),
                        # Halved, since a molecule has many more pairs than substructures.
                        np.log1p(pairs.GetCountFingerprintAsNumPy(molecule)) / 2,
                        np.frombuffer(MACCSkeys.GenMACCSKeys(molecule).ToBitString().encode(), np.uint8) - ord("0"),
                    ]
                )
        features[np.isinf(features)] = np.nan
        return features[self.positions]


def descriptor_names() -> list[str]:
    """A model stores these, since a later RDKit may have more."""
    return [name for name, _ in Descriptors.descList if not name.startswith(SLOW_DESCRIPTORS)]


def _could_be_smiles(cell: object) -> bool:
    # RDKit drops other characters from the ends of the text without a word.
    return isinstance(cell, str) and cell.isascii() and len(cell) <= LONGEST_SMILES
