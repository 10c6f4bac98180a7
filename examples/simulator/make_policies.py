"""Writes the two policies beside this file, each a table of Q-values with a row for each cell. Needs `onnx`."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(name: str, table: np.ndarray) -> None:
    cells, actions = table.shape
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["observation", "table"], ["q_values"])],
        name,
        [helper.make_tensor_value_info("observation", TensorProto.FLOAT, ["batch", cells])],
        [helper.make_tensor_value_info("q_values", TensorProto.FLOAT, ["batch", actions])],
        [numpy_helper.from_array(table.astype(np.float32), "table")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, Path(__file__).with_name(f"{name}.onnx"))


# The courier knows nothing, and hopes for the best of every move, which is what makes it explore.
save("courier", np.full((16, 4), 20))
# The door opens for a courier in cell 9, just in front of it.
save("door", np.array([[0, 1] if cell == 9 else [1, 0] for cell in range(16)]))
