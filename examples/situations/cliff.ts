/**
 * From step `alarmAt` on, the observation makes gated.onnx run its second, large network.
 *
 *   stepwell run --env examples/situations/cliff.ts --policy nets/gated.onnx --episodes 1
 */
export default ({ alarmAt = 95, steps = 300 }) => {
  const observation = new Float32Array(16);
  let step = 0;

  function observe() {
    observation[0] = step >= alarmAt ? 1 : -1;
    return observation;
  }

  return {
    observationSpace: { type: 'box', shape: [16] },
    actionSpace: { type: 'discrete', n: 3 },

    reset() {
      step = 0;
      return { observation: observe() };
    },

    step() {
      step++;
      return { observation: observe(), reward: 1, terminated: step >= steps };
    },
  };
};
