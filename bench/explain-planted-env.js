/** An environment that makes one stage slower, at once or steadily. Resets are counted over all episodes. */
const BASE = { stepMs: 0.25, resetMs: 0.5, rounds: 8 };
let resets = 0;

function spin(ms) {
  for (const untilMs = performance.now() + ms; performance.now() < untilMs;);
}

export default ({ stage, kind, factor, onset, calls }) => {
  const slowness = (at, call) => {
    if (at !== stage || call < onset) return 1;
    return kind === 'jump' ? factor : 1 + ((factor - 1) * (call - onset)) / (calls - onset);
  };
  // The network runs as many rounds as the observation's first value says.
  const observe = (step) => [Math.round(BASE.rounds * slowness('inference.forward', step)), 0, 0, 0];
  let step;
  return {
    observationSpace: { type: 'box', shape: [4] },
    actionSpace: { type: 'discrete', n: 2 },
    reset() {
      spin(BASE.resetMs * slowness('env.reset', resets++));
      return { observation: observe((step = 0)) };
    },
    step() {
      spin(BASE.stepMs * slowness('env.step', step++));
      return { observation: observe(step), reward: 1, terminated: stage === 'env.reset' || step >= calls };
    },
  };
};
