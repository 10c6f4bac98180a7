/**
 * Agents keep joining one episode, so each forward pass has a few more rows than the last and takes a little longer.
 *
 *   stepwell run --env examples/situations/crowd.ts --policy nets/crowd.onnx --episodes 1
 */
export default ({ steps = 800, first = 32, last = 160 }) => {
  const agents = Array.from({ length: last }, (_, index) => `agent${index}`);
  const observation = new Float32Array(16).fill(0.5);
  let step = 0;

  function forPresent<T>(value: T): Record<string, T> {
    const present = agents.slice(0, Math.round(first + ((last - first) * step) / steps));
    return Object.fromEntries(present.map((agent) => [agent, value]));
  }

  return {
    possibleAgents: agents,
    observationSpace: { type: 'box', shape: [16] },
    actionSpace: { type: 'discrete', n: 3 },

    reset() {
      step = 0;
      return { observations: forPresent(observation) };
    },

    step() {
      step++;
      return { observations: forPresent(observation), rewards: forPresent(0), terminations: forPresent(step >= steps) };
    },
  };
};
