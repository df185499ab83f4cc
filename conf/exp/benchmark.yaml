# @package _global_
# Time the features as functions and as commands, beside the peers that are at hand.
experiment: benchmark

features: null  # all; or a list of startup and the names in experiments/benchmarks/__init__.py
sizes: [small, usual, large]
commands: true
peers: true     # at the usual size; one that is absent is skipped with a note
pinton: null    # a checkout of pinton-lab/angularspectrum_heterogeneous
python:         # the interpreter that has each peer, if this one has not
  jwave: null
  kwave: null
  multipletau: null
