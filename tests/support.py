"""Short ways to build a model and its data, with no server."""

from importlib.resources import files
from textwrap import dedent

import numpy as np

from latentia.families.nlme.model import NlmeModel
from latentia.families.options import VERB_OPTIONS
from latentia.families.specs import NlmeSpec
from latentia.inference.parameters import Population, start_values
from latentia.language.model import parse_model
from latentia.runtime import Runtime
from latentia.solver.batch import Batch
from latentia.solver.design import bind
from latentia.tables.reading import read_table
from latentia.tables.writing import write_table

BOLUS = "central' = -0.1 * central\nobserve DV ~ Normal(central / 10, sd=1)\n"


def table(source):
    """From CSV text or a DataFrame, typed as an upload would be."""
    content = dedent(source).strip().encode() if isinstance(source, str) else write_table(source, "csv")
    return read_table(content).frame


def example(name):
    folder = files("latentia") / "examples"
    return (folder / f"{name}.model").read_text(), read_table((folder / f"{name}.csv").read_bytes()).frame


def define(code, values=None, **spec):
    return NlmeModel.define(NlmeSpec(family="nlme", code=code, **spec), values or {})


def fit(code, data, threads=1, **spec):
    spec = NlmeSpec(family="nlme", code=code, **spec)
    NlmeModel.check(spec, data)
    return NlmeModel.fit(spec, data, 1, Runtime(threads=threads))


def result(model, verb, data=None, threads=1, **options):
    model = define(model) if isinstance(model, str) else model
    data = table(data) if isinstance(data, str) else data
    return model.run(verb, data, VERB_OPTIONS[verb](**options), Runtime(threads=threads))


def run(*arguments, **options):
    return result(*arguments, **options).table


def predictions(code, data):
    return run(code, "predict", data)["PRED"].to_numpy()


def estimates(model, field="estimate"):
    return {name: entry[field] for name, entry in model.summary["parameters"].items()}


def trial(code, design, subjects, seed=1, values=None, **covariates):
    """A table of subjects simulated on one design, which is CSV text without ID and DV."""
    one = table(design)
    data = one.iloc[np.tile(np.arange(len(one)), subjects)].assign(ID=np.repeat(np.arange(subjects) + 1, len(one)))
    data = table(data.assign(**{name: np.repeat(each, len(one)) for name, each in covariates.items()}))
    drawn = run(define(code, values), "simulate", data, seed=seed).set_index("row")
    return data.join(drawn[drawn.columns.intersection(["DV", "CENS"])])


def batch_and_inputs(code, data, *, spread=0.0, with_tangents=True, runtime=None):
    model = parse_model(code)
    design = bind(model, table(data) if isinstance(data, str) else data)
    population = Population.at(design.structure, start_values(model))
    count = design.subject_count
    latents = spread * np.random.default_rng(0).standard_normal((count, len(population.factor)))
    batch = Batch(design, np.arange(count), runtime or Runtime(), with_tangents=with_tangents)
    return batch, population.inputs(latents, np.ones(count))
