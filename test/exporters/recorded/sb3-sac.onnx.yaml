action:
  scaling: rescale
