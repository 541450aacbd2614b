"""The kinds of job.

Each is a module with two halves. `prepare` runs in the API: it raises whatever can be known early, and returns an
`Order`. `run(engine, request, runtime)` runs in a worker and returns an `Outcome`. It stores nothing itself, since
it may be run more than once.
"""

KINDS = {
    "fit": "worker.kinds.fit:run",
    "verb": "worker.kinds.verb:run",
}
