import json

from safetensors.numpy import load, save

from latentia.families.base import Artifact
from latentia.families.options import VERB_OPTIONS
from latentia.families.specs import SupervisedSpec
from latentia.families.supervised.model import SupervisedModel
from latentia.runtime import Runtime


def numbered(table):
    return table.set_axis(range(1, len(table) + 1))


def spec(**fields):
    return SupervisedSpec(family="supervised", **fields)


def fit(data, holdout=None, seed=1, **fields):
    return SupervisedModel.fit(spec(**fields), numbered(data), seed, Runtime(), holdout)


def run(model, verb, data, **options):
    return model.run(verb, numbered(data), VERB_OPTIONS[verb](**options), Runtime())


def stored(model):
    artifact = model.to_artifact()
    state = json.loads(json.dumps(artifact.state, allow_nan=False))
    return SupervisedModel.from_artifact(model.spec, Artifact(state, load(save(artifact.arrays))))
