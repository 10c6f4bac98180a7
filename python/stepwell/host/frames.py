"""Pictures of an environment, for a replay's GIF."""

from typing import Any

import numpy as np

from ..wire import Array
from .errors import ContractError, describe_value, report

MODE = "rgb_array"


def answer_render(env: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    """The `frame` message. It has no tensor for an environment that does not render."""
    metadata = getattr(env, "metadata", None) or {}
    if MODE not in (*metadata.get("render_modes", ()), getattr(env, "render_mode", None)):
        return {"type": "frame"}, {}
    try:
        if getattr(env, "render_mode", None) != MODE:
            # The factory took no render_mode. Most environments look at theirs only when they render.
            getattr(env, "unwrapped", env).render_mode = MODE
        picture = env.render()
        # A vector environment gives one for each lane.
        pixels = np.asarray(picture[0] if isinstance(picture, tuple) else picture)
        if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "iu":
            raise ContractError(
                f"Expected an image of integers from 0 to 255, but got {describe_value(picture)}. "
                "Have the factory take render_mode and pass it on."
            )
    except Exception as error:
        return {"type": "frame", "error": report(error)["message"]}, {}
    fps = float(metadata.get("render_fps") or 0)
    return {"type": "frame", "fps": fps}, {"pixels": np.ascontiguousarray(pixels, np.uint8)}
