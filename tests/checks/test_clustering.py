import numpy as np
import pytest
from sklearn.cluster import DBSCAN, AgglomerativeClustering
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

from latentia.checks import clustering
from latentia.checks.clustering import cluster_embedding
from latentia.errors import InputError
from latentia.families.options import Clustering


def blobs(rows, dimensions=3):
    sizes = [rows // 2, rows // 4, rows // 6, rows // 12]
    return make_blobs(sizes, centers=12 * np.eye(4, dimensions), random_state=0)


@pytest.mark.parametrize("method", ["hierarchical", "dbscan"])
@pytest.mark.parametrize(("rows", "dimensions"), [(240, 3), (600, 12), (30_000, 3)])
def test_groups_are_found_unaided_and_numbered_by_size(method, rows, dimensions, monkeypatch):
    monkeypatch.setattr(clustering, "MOST_POINTS", 1_000)
    points, truth = blobs(rows, dimensions)
    labels = cluster_embedding(points, Clustering(method=method), seed=1)
    assert labels.max() == 4
    assert np.mean(labels == truth + 1) > 0.95


def test_given_settings_match_scikit_learn():
    points, _ = make_moons(400, noise=0.12, random_state=0)
    labels = cluster_embedding(points, Clustering(method="hierarchical", clusters=5), 0)
    assert adjusted_rand_score(labels, AgglomerativeClustering(5).fit_predict(points)) == 1
    labels = cluster_embedding(points, Clustering(method="dbscan", radius=0.12, min_size=6), 0)
    expected = DBSCAN(0.12, min_samples=6).fit_predict(points)
    assert adjusted_rand_score(labels, expected) == 1
    np.testing.assert_array_equal(labels == 0, expected == -1)


def test_dbscan_follows_curved_groups():
    points, truth = make_moons(1_000, noise=0.05, random_state=0)
    assert adjusted_rand_score(cluster_embedding(points, Clustering(method="dbscan"), 0), truth) > 0.9


@pytest.mark.parametrize("method", ["hierarchical", "dbscan"])
def test_identical_points_are_one_cluster_and_failed_ones_are_noise(method):
    points = np.vstack([np.ones((30, 2)), [np.nan, 0]])
    assert cluster_embedding(points, Clustering(method=method), 0).tolist() == [1] * 30 + [0]


def test_refusals():
    with pytest.raises(InputError, match="at least 6 embeddings"):
        cluster_embedding(np.eye(4), Clustering(method="hierarchical", clusters=6), 0)
