"""The kinds of job.

Each is a module with two halves. `prepare` runs in the API: it raises whatever can be known early, and returns an
`Order`. `run(engine, claim, runtime)` runs in a worker and returns an `Outcome`, or a `Split` into parts of some other
kind, after which it is run again. It stores nothing itself, since it may be run more than once. It reads
before it computes, so that a restart of the database meanwhile costs no work.
"""

KINDS = {
    "fit": "worker.kinds.fit:run",
    "verb": "worker.kinds.verb:run",
    "assess": "worker.kinds.assess:run",
    "encoder": "worker.kinds.encoder:run",
    "search": "worker.kinds.search:run",
    "trial": "worker.kinds.search:run_trial",
    "bootstrap": "worker.kinds.bootstrap:run",
    "refits": "worker.kinds.bootstrap:run_refits",
}
