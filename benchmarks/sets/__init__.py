"""The sets of workloads that `--set` chooses from."""

from benchmarks.sets import core, neighbours

SETS = {"core": core.WORKLOADS, "neighbours": neighbours.WORKLOADS}
