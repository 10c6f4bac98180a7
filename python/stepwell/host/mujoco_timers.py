"""Turns off MuJoCo's profiler, which reads the clock 160 times in a step of HalfCheetah: a twentieth of its time."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any


def stop_timers(game: Any) -> None:
    """Only for Gymnasium's own tasks, which never look at `data.timer`."""
    if type(game).__module__.startswith("gymnasium.envs.mujoco."):
        _clear_callback()


@functools.cache
def _clear_callback() -> None:
    # The bindings install a clock of their own, which `set_mjcb_time(None)` leaves in place.
    for library in Path(str(sys.modules["mujoco"].__file__)).parent.glob("libmujoco.*"):
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(library)), "mjcb_time").value = None
