/**
 * A walk from one corner of a random maze to the other.
 *
 *   stepwell run --env examples/maze.ts --policy random --episodes 1000 --env-arg size=4
 */
import { randomFrom } from './random.js';

const MOVES = [
  { dx: 0, dy: -1 },
  { dx: 1, dy: 0 },
  { dx: 0, dy: 1 },
  { dx: -1, dy: 0 },
];

/** For each cell, 1 for each move that no wall blocks. Opening every cell to the north or the west joins them all. */
function carve(size: number, random: () => number): number[][] {
  const doors = Array.from({ length: size * size }, () => [0, 0, 0, 0]);
  for (let cell = 1; cell < doors.length; cell++) {
    const north = cell % size === 0 || (cell >= size && random() < 0.5);
    if (north) doors[cell][0] = doors[cell - size][2] = 1;
    else doors[cell][3] = doors[cell - 1][1] = 1;
  }
  return doors;
}

// Stepwell calls this once for each copy of the environment, so all that changes belongs inside it.
export default ({ size = 5, timeLimit = 200 }) => {
  let doors: number[][];
  let x: number;
  let y: number;
  let steps: number;

  const observe = () => [x / size, y / size, ...doors[y * size + x]];

  return {
    observationSpace: { type: 'box', shape: [6], dtype: 'float32', low: 0, high: 1 },
    actionSpace: { type: 'discrete', n: MOVES.length },

    reset({ seed }: { seed: number }) {
      doors = carve(size, randomFrom(seed));
      x = y = steps = 0;
      // `random`, and a policy with `masks: apply`, never picks a move that the mask rules out.
      return { observation: observe(), info: { action_mask: doors[0] } };
    },

    step(action: number) {
      if (doors[y * size + x][action]) {
        x += MOVES[action].dx;
        y += MOVES[action].dy;
      }
      const success = x === size - 1 && y === size - 1;
      return {
        observation: observe(),
        reward: success ? 1 : -0.01,
        terminated: success,
        truncated: ++steps >= timeLimit,
        // Numbers and booleans in the last step's info become the episode's metrics.
        info: { action_mask: doors[y * size + x], success },
      };
    },
  };
};
