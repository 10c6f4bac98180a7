"""Quick seeded resets for the Arcade Learning Environment, which loads its ROM again for each one."""

from typing import Any


def keep_loaded(game: Any) -> None:
    """Has a game restore the state that loading gave, in 4 ms or so where loading takes over 100.

    Loading is how a seed reaches the emulator's generator, which decides whether an action sticks, and where
    Adventure's last mode puts its objects. So those games are loaded as ever.
    """
    if type(game).__module__ != "ale_py.env" or "load_game" in vars(game) or game._game == "adventure":
        return
    load, loaded = game.load_game, None

    def load_game() -> None:
        nonlocal loaded
        if loaded is None or game.ale.getFloat("repeat_action_probability") > 0:
            load()
            loaded = game.ale.cloneState(include_rng=True)
        else:
            game.ale.restoreState(loaded)

    game.load_game = load_game
