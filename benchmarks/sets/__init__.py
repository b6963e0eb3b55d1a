"""The sets of workloads that `--set` chooses from."""

from benchmarks.sets import core, neighbours, sweep

SETS = {"core": core.WORKLOADS, "neighbours": neighbours.WORKLOADS, "sweep": sweep.WORKLOADS}
ALL = ("core", "neighbours")  # Those that every peer runs.
