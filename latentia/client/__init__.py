"""A client of the HTTP API. pandas and Arrow load when a table is first handled, so that commands start quickly."""

from latentia.client.client import Client
from latentia.client.errors import LatentiaWarning, ServiceError, UnreachableError
from latentia.client.resources import Dataset, Job, Model
from latentia.client.results import Chart, Report

__all__ = [
    "Chart",
    "Client",
    "Dataset",
    "Job",
    "LatentiaWarning",
    "Model",
    "Report",
    "ServiceError",
    "UnreachableError",
]
