"""Runs a converted model beside its original."""

import os

# ONNX Runtime reads this when it is loaded, and otherwise reports usage to its vendor.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from stepwell._export.plan import Array, ExportError, Plan, input_name, repeat, sample

# Neither is the size that was traced, so a size left in the graph shows.
_ROW_COUNTS = (1, 16)
# Enough for state and stacked frames to matter.
_STEPS = 6


def check(plan: Plan, content: bytes) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    for rows in _ROW_COUNTS:
        series = [sample(plan.fields, rows, seed=rows * _STEPS + step) for step in range(_STEPS)]
        expected = plan.original(series, rows)
        state = [part.numpy() for part in repeat(plan.state, rows)]
        actual = []
        try:
            session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
            for batch, outputs in zip(series, expected, strict=True):
                feed = {input_name(field): values for field, values in batch.items()}
                results = session.run(None, feed | {f"state_in_{index}": part for index, part in enumerate(state)})
                actual.append(results)
                state = results[len(outputs) :]
        except Exception as error:  # ONNX Runtime's errors have no common base.
            raise ExportError(f"ONNX Runtime cannot run the converted model on {rows} rows: {error}") from error
        for outputs, results in zip(expected, actual, strict=True):
            for (name, tensor), values in zip(outputs.items(), results, strict=False):
                _compare(name, tensor.numpy(), values, rows)


def _compare(name: str, expected: Array, actual: Array, rows: int) -> None:
    if expected.shape[:1] != (rows,) or actual.shape != expected.shape:
        raise ExportError(
            f"Expected '{name}' to have its {rows} rows on axis 0, got shape {list(expected.shape)} from the model "
            f"and {list(actual.shape)} once converted. A squeeze() with no axis is the usual cause."
        )
    if np.isnan(expected).any():
        raise ExportError(f"The model's '{name}' holds NaN for ordinary observations. Training has probably diverged.")
    tolerance = 2e-2 if expected.dtype == np.float16 else 1e-4
    # A value near zero may be a sum of large ones. The cap keeps masked logits from excusing everything.
    scale = np.clip(np.abs(expected.astype(np.float64)).max(), 1, 100)
    wrong = ~np.isclose(actual, expected, rtol=tolerance, atol=tolerance * scale)
    if wrong.any():
        raise ExportError(
            f"Once converted, '{name}' is {actual[wrong][0]:.6g} where the model gives {expected[wrong][0]:.6g}. "
            "The model probably draws random numbers or keeps state of its own. Return the distribution instead of "
            "a sample, and pass state through forward."
        )
