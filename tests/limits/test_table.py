"""docs/limits.md says what the code does."""

import re
from pathlib import Path
from pkgutil import resolve_name

from latentia.store.settings import Settings

ROOT = Path(__file__).parents[2]
UNITS = {"": 1, "million": 10**6, "billion": 10**9, "MB": 10**6, "MiB": 2**20, "GiB": 2**30}
CONSTANTS = {
    "Seconds to try": "latentia.families.nlme.model:MAX_CHECK_SECONDS",
    "Size when unzipped": "latentia.tables.limits:MAX_BYTES",
    "Processor seconds to unpack": "latentia.tables.limits:MAX_UNPACKING_SECONDS",
    "Size when stored": "latentia.store.datasets:MAX_STORED_BYTES",
    "Rows": "latentia.tables.limits:MAX_ROWS",
    "Columns": "latentia.tables.limits:MAX_COLUMNS",
    "Cells": "latentia.tables.limits:MAX_CELLS",
    "Cells that short": "latentia.tables.limits:MAX_ABSENT_CELLS",
    "Cells of a sheet": "latentia.tables.limits:MAX_SHEET_CELLS",
    "Doses of a subject": "latentia.tables.limits:MAX_DOSES_PER_SUBJECT",
    "Doses of a table": "latentia.tables.limits:MAX_DOSES",
    "Pictures": "latentia.tables.limits:MAX_PICTURES",
    "Pixels of a picture": "latentia.tables.limits:MAX_PICTURE_PIXELS",
    "Pixels of a column": "latentia.tables.limits:MAX_PIXELS",
    "Characters of a path": "latentia.tables.limits:MAX_PATH_CHARACTERS",
    "Characters of a model": "latentia.language.parser:MAX_CHARACTERS",
    "Nesting of one": "latentia.language.transformer:MAX_DEPTH",
    "Terms": "latentia.language.model:MAX_TERMS",
    "Parameters": "latentia.language.model:MAX_PARAMETERS",
    "States": "latentia.language.model:MAX_STATES",
    "Latents": "latentia.language.scope:MAX_LATENTS",
    "Clusters": "latentia.language.model:MAX_CLUSTERS",
    "Covariates": "latentia.language.scope:MAX_COVARIATES",
    "Characters of a vector": "latentia.language.transformer:MAX_VECTOR_NAME",
    "`observe`": "latentia.language.model:MAX_RESPONSES",
    "Levels of a `Categorical`": "latentia.language.transformer:MAX_LEVELS",
    "Conditions on time": "latentia.solver.dynamics:MAX_BREAKS",
    "Weights of a model": "latentia.language.model:MAX_WEIGHTS",
    "Layers": "latentia.language.transformer:MAX_LAYERS",
    "Width": "latentia.language.transformer:MAX_WIDTH",
    "Calls": "latentia.language.scope:MAX_CALLS",
    "Steps to build": "latentia.solver.budget:MAX_WORK",
    "Operations": "latentia.solver.machine_code:MAX_INSTRUCTIONS",
    "Stack": "latentia.solver.machine_code:MAX_STACK_BYTES",
    "Processor seconds to compile": "latentia.solver.machine_code:MAX_COMPILE_SECONDS",
    "Memory to compile": "latentia.solver.machine_code:MAX_COMPILE_BYTES",
    "Solver steps": "latentia.solver.walker:MAX_STEPS",
    "Dosing intervals": "latentia.solver.schedule:MAX_EARLIER_DOSES",
    "Derivatives": "latentia.families.nlme.neural.start:MAX_DERIVATIVES",
    "Rows of a direct answer in JSON": "app.formats:MAX_TEXT_ROWS",
    "Rows of a direct answer in Arrow": "app.formats:MAX_BINARY_ROWS",
    "Rows of a job": "latentia.runtime:Runtime.max_result_rows",
    "Rows of a new trial": "latentia.families.nlme.trial:MAX_ROWS",
    "Doses of a regimen": "latentia.families.nlme.regimens:MAX_WRITTEN_DOSES",
    "Points on the curves": "latentia.solver.grid:MAX_POINTS",
    "Points for all": "latentia.families.nlme.exposure:MAX_POINTS",
    "Samples simulated": "latentia.families.nlme.predictive_check:MAX_SIMULATED_SAMPLES",
    "Bins": "latentia.checks.vpc:MAX_BINS",
    "Replicates times": "latentia.checks.vpc:MAX_KEPT_QUANTILES",
    "Panels": "latentia.checks.vpc_chart:MAX_PANELS",
    "Draws kept": "latentia.families.nlme.diagnostics:MAX_KEPT_DRAWS",
    "Weights of a network": "latentia.networks.layers:MAX_WEIGHTS",
    "Levels of a category": "latentia.features.kinds:MOST_LEVELS",
    "Trials": "latentia.inference.search:MOST_TRIALS",
    "Clusters of an embedding": "latentia.checks.clustering:MOST_CLUSTERS",
    "Rows times features, for `supervised`": "latentia.features.inputs:MOST_CELLS",
    "Rows times features, for `vae`": "latentia.families.synthesis.preparation:MOST_CELLS",
    "Numeric columns plus": "latentia.families.synthesis.preparation:MOST_FEATURES",
    "Cells of a fit": "latentia.families.gaussian.layout:MOST_CELLS",
    "The lesser": "latentia.families.ppca.model:MOST_SHORTER_SIDE",
    "Numeric columns with": "latentia.families.gmm.model:MOST_FULL_COLUMNS",
    "Size beside": "latentia.store.model_files:MAX_TEXT_BYTES",
    "Values beside": "latentia.store.model_files:MAX_VALUES",
    "Arrays": "latentia.store.model_files:MAX_ARRAYS",
    "Nesting of a model file": "latentia.store.model_files:MAX_DEPTH",
}
ROWS = re.findall(r"^\| (.+?) \| (\w.*?) \| .+? \| (?:`(\w+)` )?\|$", (ROOT / "docs/limits.md").read_text(), re.M)


def number(text):
    digits, _, unit = text.partition(" ")
    return int(digits.replace(",", "")) * UNITS[unit] if digits[0].isdigit() else None


def test_each_fixed_limit_has_the_value_in_the_code():
    stated = {
        max((start for start in CONSTANTS if what.startswith(start)), key=len, default=what): number(limit)
        for what, limit, setting in ROWS
        if not setting
    }
    # Read, not imported, since it needs an optional package.
    pretrained = (ROOT / "latentia/families/supervised/pretrained.py").read_text()
    assert f"MOST_WEIGHTS = {stated.pop('Weights of a pretrained encoder'):_}\n" in pretrained
    assert stated == {start: resolve_name(name) for start, name in CONSTANTS.items()}


def test_each_setting_that_limits_is_listed_with_its_default():
    defaults = {f"LATENTIA_{name.upper()}": field.default for name, field in Settings.model_fields.items()}
    stated = {setting: number(limit) for _, limit, setting in ROWS if setting}
    assert stated == {name: default for name, default in defaults.items() if "_MAX_" in name}
