/** Shows a recording's observations, whatever is done, and pays so that the return tells every action taken. */
import { readFileSync } from 'node:fs';

/** No two values of an episode have the same weight. */
export function rewardFor(action, step) {
  const values = typeof action === 'object' ? Array.from(action, Number) : [Number(action)];
  return values.reduce((sum, value, index) => sum + value * (2 + Math.sin(step * values.length + index)), 0);
}

export default ({ recording }) => {
  const { observationSpace, actionSpace, observations, actions } = JSON.parse(readFileSync(recording, 'utf8'));
  let step = 0;
  return {
    observationSpace,
    actionSpace,
    reset() {
      step = 0;
      return { observation: observations[0] };
    },
    step(action) {
      const reward = rewardFor(action, step++);
      return { observation: observations[step], reward, terminated: step === actions.length, truncated: false };
    },
  };
};
