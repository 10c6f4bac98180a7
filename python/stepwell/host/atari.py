"""Quick seeded resets for the Arcade Learning Environment, which loads its ROM again for each one."""

from typing import Any


def keep_loaded(game: Any) -> None:
    """Has a game restore the state that loading gave, in 4 ms or so where loading takes over 100.

    Loading is how a seed reaches the emulator's generator, which decides whether an action sticks, and in some modes
    where things start. So this is only for a game's default mode, without sticky actions.
    """
    if type(game).__module__ != "ale_py.env" or "load_game" in vars(game):
        return
    load, loaded = game.load_game, None

    def load_game() -> None:
        nonlocal loaded
        usual = game._game_mode is None and game._game_difficulty is None
        if not usual or game.ale.getFloat("repeat_action_probability") > 0:
            load()
        elif loaded is None:
            load()
            loaded = game.ale.cloneState(include_rng=True)
        else:
            game.ale.restoreState(loaded)

    game.load_game = load_game
