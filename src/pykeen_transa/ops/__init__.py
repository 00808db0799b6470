"""Each operation on tensors as one typed function, which asks `dispatch` for its back end.

Three arguments mean the same throughout:

- `metric` is W as it is stored: (R, d, d) symmetric matrices, or their (R, d) diagonals. It gets no gradient.
- `rows` says for each residual or query which of the R it uses.
- `metric_gradient`, where given, has the shape of `metric`, and the backward pass adds dLoss/dW to it in place. Of full
  matrices only the upper triangles are meaningful.
"""
