/**
 * An environment whose return is a checksum of its seed and of every action that it was given.
 *
 * Under the fault tests, WALK_FOLDER names a folder. Each reset is then noted in its `journal`, and steps are slow for
 * as long as its `pace` exists, so that the job outlasts the faults.
 */
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

const { WALK_FOLDER, WALK_WORKER } = process.env;
const STEP_MS = 20;

export default () => {
  let state, stepsLeft;
  const observe = () => [0, 8, 16, 24].map((shift) => (((state >>> shift) & 255) - 128) / 4000);
  return {
    observationSpace: { type: 'box', shape: [4], dtype: 'float32' },
    actionSpace: { type: 'discrete', n: 2 },
    reset({ seed }) {
      if (WALK_FOLDER) appendFileSync(`${WALK_FOLDER}/journal`, `${Date.now()} ${WALK_WORKER} ${seed}\n`);
      state = Math.imul(seed + 1, 0x9e3779b1);
      stepsLeft = 6 + (seed % 9);
      return { observation: observe() };
    },
    async step(action) {
      if (WALK_FOLDER && existsSync(`${WALK_FOLDER}/pace`)) await sleep(STEP_MS);
      state = Math.imul(state ^ (state >>> 15), 0x85ebca6b) + action + 1;
      return { observation: observe(), reward: state >>> 16, terminated: --stepsLeft === 0, truncated: false };
    },
  };
};
