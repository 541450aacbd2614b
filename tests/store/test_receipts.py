from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pandas as pd
import pytest

from latentia.errors import NotFoundError
from latentia.store import datasets, jobs, receipts, records, schema, workspaces


def submit(engine, **needs):
    rows = datasets.pack(pd.DataFrame({"x": [1]}), None, [])
    return jobs.submit(receipts.issuing(engine, "key", "print"), jobs.Order("fit", {}, new_dataset=rows, **needs))


def totals(engine):
    return [records.page(engine, table, 0, 1)["total"] for table in (schema.datasets, schema.jobs)]


def test_of_many_twins_one_is_stored_in_each_workspace(engine):
    def attempt(own):
        with suppress(NotFoundError):
            return submit(own)["id"]

    for own in (workspaces.scoped(engine, name) for name in ("a", "b")):
        with ThreadPoolExecutor(8) as pool:
            [winner] = filter(None, pool.map(attempt, [own] * 8))
        receipt = receipts.find(own, "key")
        assert (receipt["resource"], receipt["record"], totals(own)) == ("jobs", winner, [1, 1])


def test_a_receipt_is_rolled_back_with_its_record(engine):
    with pytest.raises(NotFoundError):
        submit(engine, models=["deleted"])
    assert (receipts.find(engine, "key"), totals(engine)) == (None, [0, 0])
