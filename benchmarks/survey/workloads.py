"""What is timed: each family's study, its three sizes, and its calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from benchmarks.survey.cohort import DRAWS, Files, Gan, Outcomes, Vae
from benchmarks.survey.interfaces import Call
from benchmarks.survey.normals import Clusters, Factors
from benchmarks.survey.study import Study
from benchmarks.survey.trial import REPLICATES, RESAMPLES, VPC_REPLICATES, Trial

SIZES = ("small", "usual", "large")


@dataclass(frozen=True)
class Workload:
    name: str  # its first word picks the study's check
    call: Callable[[Any], Call]
    peer: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Family:
    name: str
    study: type[Study]
    small: int
    usual: int
    unit: str
    workloads: list[Workload]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(SIZES, (self.small, self.usual, 10 * self.usual), strict=True))


def verb(
    name: str, data: str | None = "held_out", peer: Callable[[Any], Any] | None = None, **options: Any
) -> Workload:
    return Workload(name, lambda study: study.asking(name, data, **options), peer)


def new_rows(peer: Callable[[Any], Any] | None = None) -> Workload:
    return Workload("simulate", lambda study: study.asking("simulate", None, n=study.size), peer)


def upload(format: str, read: Callable[..., Any]) -> Workload:
    return Workload(f"upload {format}", lambda s: Call("upload", s.files[format]), lambda s: read(s.files[format]))


def peer_method(name: str) -> Callable[[Any], Any]:
    return lambda study: getattr(study.peer, name)(study.held_out)


FIT = Workload("fit", Study.fitting)
FIT_WITH_PEER = Workload("fit", Study.fitting, lambda study: study.fit_peer())
ENCODE, PREDICT, SCORE, ASSESS = map(verb, ("encode", "predict", "score", "assess"))
FILL = verb("predict", "gaps")
SCORE_WITH_PEER = verb("score", peer=peer_method("score_samples"))

DATA = [upload("csv", pd.read_csv), upload("parquet", pd.read_parquet)]
NLME = [
    FIT,
    verb("simulate", replicates=REPLICATES),
    ENCODE,
    PREDICT,
    SCORE,
    verb("vpc", replicates=VPC_REPLICATES),
    ASSESS,
    verb("bootstrap", None, samples=RESAMPLES),
]
PPCA = [FIT_WITH_PEER, new_rows(), verb("encode", peer=peer_method("transform")), FILL, SCORE_WITH_PEER, ASSESS]
GMM = [
    FIT_WITH_PEER,
    new_rows(lambda study: study.peer.sample(study.size)),
    verb("encode", peer=peer_method("predict_proba")),
    FILL,
    SCORE_WITH_PEER,
    ASSESS,
]
SUPERVISED = [
    FIT_WITH_PEER,
    verb("simulate", replicates=DRAWS),
    ENCODE,
    verb("predict", peer=peer_method("predict")),
    SCORE,
    ASSESS,
    Workload("search", Outcomes.searching),
]

FAMILIES = [
    Family("data", Files, 300, 30_000, "rows", DATA),
    Family("nlme", Trial, 20, 100, "subjects", NLME),
    Family("ppca", Factors, 300, 10_000, "rows", PPCA),
    Family("gmm", Clusters, 400, 10_000, "rows", GMM),
    Family("vae", Vae, 300, 1_000, "rows", [FIT, new_rows(), ENCODE, FILL, SCORE, ASSESS]),
    Family("gan", Gan, 300, 1_000, "rows", [FIT, new_rows(), ENCODE, ASSESS]),
    Family("supervised", Outcomes, 300, 2_000, "rows", SUPERVISED),
]
