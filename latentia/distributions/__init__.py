"""The likelihoods, each written once for every family."""

from latentia.distributions.base import Distribution
from latentia.distributions.categorical import Bernoulli, Categorical
from latentia.distributions.counts import NegativeBinomial, Poisson
from latentia.distributions.heavy_tailed import Laplace, StudentT
from latentia.distributions.normal import LogNormal, Normal

DISTRIBUTIONS: dict[str, Distribution] = {
    kind.__name__: kind()
    for kind in (Normal, LogNormal, StudentT, Laplace, Bernoulli, Categorical, Poisson, NegativeBinomial)
}
