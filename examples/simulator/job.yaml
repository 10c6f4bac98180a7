# The agents of warehouse.py. Both see which of its 16 cells the courier is in.
agents:
  courier:
    observationSpace: { type: discrete, n: 16 }
    actionSpace: { type: discrete, n: 4 }
  door:
    observationSpace: { type: discrete, n: 16 }
    actionSpace: { type: discrete, n: 2 }
policy: courier.onnx
opponents:
  door: door.onnx
