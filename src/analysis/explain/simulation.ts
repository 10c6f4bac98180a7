import { STAGE, type Stage } from '../../core/stages.js';

const MORE_LAG = "Simulators need not wait for it if the stream's maxLag is above 0.";

const ADVICE: Partial<Record<Stage, string>> = {
  [STAGE.simulator]:
    'The time passes in the simulators or their network, between calls. More of them can call at once.',
  [STAGE.train]: `Calls wait for the learner's training step. ${MORE_LAG}`,
  [STAGE.publish]: `Calls wait while the learner's new weights are loaded: publish less often. ${MORE_LAG}`,
  [STAGE.learner]: `Calls wait for the learner, outside any training step that it has timed. ${MORE_LAG}`,
  [STAGE.request]: 'Each call is a request to the inference server. Run one on the same machine as the worker.',
  [STAGE.idle]: 'No simulator had an episode open.',
};

/** What to change where simulators call in, for the stages at which the usual advice would not hold. */
export function simulationAdvice(stage: Stage): string | undefined {
  return ADVICE[stage];
}
