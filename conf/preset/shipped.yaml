# @package _global_
# The estimator that fusjax ships. Its `model` folder belongs at fusjax/bos/model.
sources: 8
harmonics: 32
rigs: 6000
width: 160
depth: 4
steps: 12000
