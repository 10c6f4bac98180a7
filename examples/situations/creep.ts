/**
 * A camera whose frames take longer and longer to arrive, until a step takes `growth` times as long as at first. Its
 * frames have their channels last, so camera.onnx needs each one converted.
 *
 *   stepwell run --env examples/situations/creep.ts --policy nets/camera.onnx --episodes 1
 */
import { setTimeout as sleep } from 'node:timers/promises';

const SHAPE = [120, 160, 3];

export default ({ steps = 200, captureMs = 10, growth = 2 }) => {
  const frame = new Float32Array(SHAPE[0] * SHAPE[1] * SHAPE[2]);
  let step = 0;

  return {
    observationSpace: { type: 'box', shape: SHAPE },
    actionSpace: { type: 'discrete', n: 3 },

    reset() {
      step = 0;
      return { observation: frame.fill(0) };
    },

    async step(action: number) {
      const startMs = performance.now();
      if (captureMs > 0) await sleep(captureMs * (1 + ((growth - 1) * step) / steps));
      const capturedMs = performance.now();
      frame.fill(action / 3);
      const timings_ms = { capture: capturedMs - startMs, render: performance.now() - capturedMs };
      return { observation: frame, reward: 1, terminated: ++step >= steps, info: { timings_ms } };
    },
  };
};
