/** The names of spans and their attributes, all in one place. A stage is named as its span is. */

export const STAGE = {
  reset: 'env.reset',
  pack: 'observation.pack',
  request: 'inference.request',
  queue: 'inference.queue',
  forward: 'inference.forward',
  wait: 'thread.wait',
  sample: 'action.sample',
  env: 'env.step',
  /** A simulator that calls in had its actions, and had not called again. */
  simulator: 'simulator.step',
  /** The loop's own work between the other stages. */
  loop: 'rollout.step',
  /** Writing trajectories, fragments or traces, or waiting for their reader. */
  output: 'output.write',
  /** A training stream was as far ahead of its learner as it may be. */
  learner: 'learner.wait',
  /** The parts of such a wait, by a simulator's call, in which the learner trained and published. */
  train: 'learner.train',
  publish: 'policy.publish',
  /** The thread had no episode to play. */
  idle: 'thread.idle',
} as const;

export type Stage = (typeof STAGE)[keyof typeof STAGE];

export const SPAN = {
  step: STAGE.loop,
  call: 'simulator.call',
  job: 'job',
  submit: 'job.submit',
  policyLoad: 'policy.load',
  shard: 'shard',
  shardQueue: 'shard.queue',
  shardRun: 'shard.run',
  shardWrite: 'shard.write',
  round: 'stream.round',
  collect: 'stream.collect',
} as const;

export const ATTRIBUTE = {
  jobId: 'stepwell.job.id',
  env: 'stepwell.env',
  episode: 'stepwell.episode',
  firstEpisode: 'stepwell.episode.first',
  episodes: 'stepwell.episodes',
  seed: 'stepwell.seed',
  step: 'stepwell.step',
  attempt: 'stepwell.attempt',
  worker: 'stepwell.worker.id',
  groupSize: 'stepwell.group.size',
  kept: 'stepwell.kept',
  blame: 'stepwell.blame',
  cause: 'stepwell.cause',
  evidence: 'stepwell.evidence',
  batchId: 'stepwell.batch.id',
  batchRows: 'stepwell.batch.rows',
  policyName: 'stepwell.policy.name',
  policyHash: 'stepwell.policy.hash',
  policyVersion: 'stepwell.policy.version',
  device: 'stepwell.device',
  placement: 'stepwell.inference',
  round: 'stepwell.round',
} as const;

export const SERVICE = {
  scheduler: 'stepwell-scheduler',
  worker: 'stepwell-worker',
  inference: 'stepwell-inference',
} as const;

export type Service = (typeof SERVICE)[keyof typeof SERVICE];

/** What the scheduler asks of a running job's recorders. It comes with every heartbeat for as long as it holds. */
export interface Directive {
  id: string;
  /** Every step is kept for this much longer, until a thread has kept `steps` of them. */
  forMs: number;
  steps: number;
  episode?: number;
}
