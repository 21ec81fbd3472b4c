"""Generates training pairs with NumPy and OpenCV. Nothing here imports TensorFlow.

`sampling` decodes annotated frames into object `patches`, `scenes` arranges those as layers, `compositor` renders the
layers into crops, and `photometric` augments the crops. `generator` drives these steps and computes the labels.
`workers` runs generators in other processes, and `replay` reuses their batches.
"""
