"""The workload's ONNX file in ONNX Runtime, acting greedily."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime as ort

from .harness import Task


def load(task: Task, action_space: Any) -> Callable[[np.ndarray], np.ndarray]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = task.threads
    # Spinning is faster for a lone process, but takes the cores from workers that step environments.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0" if task.workers else "1")
    session = ort.InferenceSession(task.model, options, providers=["CPUExecutionProvider"])
    name, discrete = session.get_inputs()[0].name, session.get_outputs()[0].name == "logits"

    def act(observations: np.ndarray) -> np.ndarray:
        output: np.ndarray = session.run(None, {name: observations.astype(np.float32, copy=False)})[0]
        if not discrete:
            return output.clip(action_space.low, action_space.high)
        # NumPy's argmax is slow over a short axis.
        return (output[:, 1] > output[:, 0]).astype(np.int32) if output.shape[1] == 2 else output.argmax(axis=1)

    return act
