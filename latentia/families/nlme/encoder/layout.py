"""What the network's two forms share: the one that trains in torch, and the one that serves in NumPy."""

from dataclasses import dataclass

from latentia.arrays import Floats, Ints

SAMPLE_LAYERS = (48, 48)
SUBJECT_LAYERS = (96, 96)
READINGS = 4  # of each sample, along its direction
NOTES = 12  # of each sample, averaged over the subject


@dataclass(frozen=True)
class Examples:
    """Subjects with known modes. Latents are in prior standard deviations, and uncorrelated in the prior."""

    features: Floats  # [samples, features], grouped by subject
    counts: Ints  # [subjects]: how many samples each has
    modes: Floats  # [subjects, clusters, latents]
    metrics: Floats  # [subjects, clusters, latents, latents]: turns an error into posterior standard deviations
