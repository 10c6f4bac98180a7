/**
 * A walk along a line with one slow step to find: step 7 of the episode with seed 42. It has CartPole's spaces, so
 * examples/cartpole.onnx can play it.
 */
import { setTimeout as sleep } from 'node:timers/promises';

export default ({ stallMs = 400 }) => {
  let episodeSeed: number;
  let position: number;
  let steps: number;

  return {
    observationSpace: { type: 'box', shape: [4], dtype: 'float32' },
    actionSpace: { type: 'discrete', n: 2 },

    reset({ seed }: { seed: number }) {
      episodeSeed = seed;
      position = Math.sin(seed);
      steps = 0;
      return { observation: [position, 0, 0, 0] };
    },

    async step(action: number) {
      if (episodeSeed === 42 && steps === 7) await sleep(stallMs);
      const velocity = action === 1 ? 0.1 : -0.1;
      position += velocity;
      return {
        observation: [position, velocity, 0, 0],
        reward: -Math.abs(position),
        terminated: false,
        truncated: ++steps === 20,
      };
    },
  };
};
