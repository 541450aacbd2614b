"""Groups the points of any embedding."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.cluster import DBSCAN
from sklearn.metrics import pairwise_distances, silhouette_score
from sklearn.neighbors import NearestNeighbors

from latentia.arrays import Floats
from latentia.errors import InputError, LimitError
from latentia.families.options import Clustering

Labels = NDArray[np.intp]

# Both methods can need memory for every pair of points, so a larger table is grouped from a sample of this size.
MOST_POINTS = 5_000
MOST_CHOSEN_CLUSTERS = 15
MOST_CLUSTERS = 1_000
SILHOUETTE_POINTS = 2_000


def cluster_embedding(embedding: NDArray[np.floating], options: Clustering, seed: int) -> Labels:
    """Clusters are numbered from 1, largest first. 0 is noise, and any point that is not finite."""
    _check(options)
    is_finite = np.isfinite(embedding).all(axis=1)
    points = np.asarray(embedding[is_finite], np.float64)
    least = max(options.clusters or 0, options.min_size or 0, 3)
    if len(points) < least:
        raise InputError(f"This clustering needs at least {least} embeddings, and there are {len(points)}. Give more.")
    rng = np.random.default_rng(seed)
    sample = points if len(points) <= MOST_POINTS else points[rng.choice(len(points), MOST_POINTS, replace=False)]
    method = _hierarchical if options.method == "hierarchical" else _by_density
    found = method(points, sample, options, rng)
    sizes = np.bincount(found)[1:]
    labels = np.zeros(len(embedding), np.intp)
    labels[is_finite] = np.append(0, np.argsort(np.argsort(-sizes, kind="stable")) + 1)[found]
    return labels


def _check(options: Clustering) -> None:
    if (options.clusters or 0) > MOST_CLUSTERS:
        raise LimitError(f"The limit is {MOST_CLUSTERS:,} clusters. Ask for fewer.")


def _hierarchical(points: Floats, sample: Floats, options: Clustering, rng: np.random.Generator) -> Labels:
    """Ward's tree, cut where the silhouette is best. A point outside the sample joins its nearest neighbour."""
    tree = ward(sample)
    counts = [options.clusters] if options.clusters else range(2, min(MOST_CHOSEN_CLUSTERS, len(sample) - 1) + 1)
    cuts = [fcluster(tree, count, "maxclust").astype(np.intp) for count in counts]
    labels = cuts[0] if len(cuts) == 1 else _clearest(cuts, sample, rng)
    return labels if sample is points else labels[_nearest(sample, points)[1]]


def _clearest(cuts: list[Labels], sample: Floats, rng: np.random.Generator) -> Labels:
    judged = rng.permutation(len(sample))[:SILHOUETTE_POINTS]
    distances = pairwise_distances(sample[judged])
    return max(
        cuts,
        key=lambda cut: silhouette_score(distances, cut[judged], metric="precomputed") if np.ptp(cut[judged]) else -1,
    )


def _by_density(points: Floats, sample: Floats, options: Clustering, rng: np.random.Generator) -> Labels:
    """DBSCAN. A point outside the sample joins the nearest core point, if that is within the radius."""
    if options.min_size:
        min_size = max(2, round(options.min_size * len(sample) / len(points)))
    else:
        min_size = min(max(10, len(sample) // 200), max(2, len(sample) // 10))
    radius = options.radius or _radius(sample, min_size)
    fitted = DBSCAN(eps=radius, min_samples=min_size).fit(sample)
    labels, core = fitted.labels_ + 1, fitted.core_sample_indices_
    if sample is points:
        return labels
    if not len(core):
        return np.zeros(len(points), np.intp)
    distances, nearest = _nearest(sample[core], points)
    return np.where(distances <= radius, labels[core][nearest], 0)


def _radius(sample: Floats, min_size: int) -> float:
    """The radius that makes a core point of all but the outliers, by Tukey's fence on the reach that each needs."""
    reach = NearestNeighbors(n_neighbors=min_size).fit(sample).kneighbors(sample)[0][:, -1]
    lower, upper = np.quantile(reach, [0.25, 0.75])
    return max(float(upper + 1.5 * (upper - lower)), 1e-6 * float(sample.std()), 1e-300)


def _nearest(known: Floats, points: Floats) -> tuple[Floats, Labels]:
    distances, nearest = NearestNeighbors(n_neighbors=1).fit(known).kneighbors(points)
    return distances[:, 0], nearest[:, 0]
