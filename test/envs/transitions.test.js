import assert from 'node:assert/strict';
import { test } from 'node:test';
import { randomLineup } from '../../dist/rollout/lineup.js';
import { trialRollout } from '../../dist/rollout/trial.js';
import { openFactory } from './group.js';

test("a counter that mutates one array gives the loop's output each episode's final observation", async (t) => {
  const source = await openFactory(t, () => {
    const observation = [0];
    return {
      observationSpace: { type: 'box', shape: [1] },
      actionSpace: { type: 'discrete', n: 2 },
      reset: () => ({ observation: observation.fill(0) }),
      step: () => ({ observation, reward: 1, terminated: ++observation[0] === 3 }),
    };
  });
  const seen = { observations: [], next: [] };
  const observe = (phase, { agents, ended }) => {
    const [value] = agents[0].observation[0].data;
    if (phase === 'step') seen.next.push(value);
    if (!ended[0]) seen.observations.push(value);
  };
  const isolation = { freshInstance: false, ownProcess: false };
  const rollout = trialRollout({ source, isolation, seed: 0 }, 1, observe);
  t.after(() => rollout.close());
  await rollout.run({ ticket: 0, lineup: randomLineup(source), first: 0, count: 2 });
  assert.deepEqual(seen, { observations: [0, 1, 2, 0, 1, 2], next: [1, 2, 3, 1, 2, 3] });
});
