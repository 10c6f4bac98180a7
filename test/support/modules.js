/**
 * The source of a module whose observation is its step count, whose reward is 1 and whose episodes last `length`
 * steps. `onReset` and `onStep` are statements, which see `seed`, `step` (from 0), `args` and `block(ms)`.
 */
export function counter({ length = '5', top = '', onReset = '', onStep = '', async = false } = {}) {
  return `
${top}
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
export default (args) => {
  let seed, step;
  return {
    observationSpace: { type: 'box', shape: [4], dtype: 'float32' },
    actionSpace: { type: 'discrete', n: 2 },
    reset(given) {
      seed = given.seed;
      step = 0;
      ${onReset}
      return { observation: [0, 0, 0, 0] };
    },
    ${async ? 'async ' : ''}step(action) {
      ${onStep}
      step++;
      return { observation: [step, 0, 0, 0], reward: 1, terminated: step >= (${length}), truncated: false };
    },
  };
};`;
}
