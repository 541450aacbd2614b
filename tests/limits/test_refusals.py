import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from latentia.caches import SizedCache
from latentia.errors import LimitError
from latentia.tables import limits
from latentia.tables.reading import read_table


def test_each_limit_refuses_clearly_under_a_memory_cap():
    lean = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.limits.refusals"]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | lean, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    outcomes = json.loads(ran.stdout)
    assert {words: said for words, said in outcomes["named"].items() if words not in said} == {}
    assert {name: said for name, said in outcomes["costly"].items() if "steps or more to build" not in said} == {}


def test_compressed_arrow_is_unpacked_elsewhere_first(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 400 * 2**20)
    values = np.zeros(2**26)
    values[:4000] = np.random.default_rng(0).random(4000)
    tables = [pa.table({"x": values[:length]}) for length in (4000, None)]
    files = []
    for table in tables:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
            writer.write_table(table)
        files.append(sink.getvalue().to_pybytes())
    assert read_table(files[0]).frame["x"].tolist() == values[:4000].tolist()
    with pytest.raises(LimitError, match="does not unpack"):
        read_table(files[1])


@pytest.mark.parametrize(("entries", "size"), [(2, 100), (100, 4)])
def test_a_cache_drops_the_least_recently_used(entries, size):
    cache, built = SizedCache(entries, size, len), []
    for key in ("aa", "bb", "aa", "cc", "aa", "bb"):
        assert cache.get(key, lambda key=key: built.append(key) or key) == key
    assert built == ["aa", "bb", "cc", "bb"]


def test_a_cache_follows_entries_that_grow_and_keeps_the_latest():
    cache = SizedCache(10, 4, len)
    cache.get("old", lambda: [0])
    cache.get("new", list).extend(range(9))
    cache.trim()
    assert cache.size == 9
