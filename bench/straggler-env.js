import { setTimeout as sleep } from 'node:timers/promises';

/** Episodes are 20 steps of 5 ms, but with `straggler` that of seed 0 is 7 steps of 500 ms. */
export default ({ straggler }) => {
  let left, waitMs;
  const observation = [0, 0, 0, 0];
  return {
    observationSpace: { type: 'box', shape: [4] },
    actionSpace: { type: 'discrete', n: 2 },
    reset({ seed }) {
      [left, waitMs] = straggler && seed === 0 ? [7, 500] : [20, 5];
      return { observation };
    },
    async step() {
      await sleep(waitMs);
      const info = { endSeconds: Date.now() / 1000 };
      return { observation, reward: 1, terminated: --left === 0, truncated: false, info };
    },
  };
};
