export type { PolicySummary, RunSummary } from './analysis/summary.js';
export { summarize } from './analysis/summary.js';
export type { JobStatus } from './api/schemas.js';
export { InputError, StepwellError } from './core/errors.js';
export type { Job } from './core/job.js';
export type { Space } from './core/spaces.js';
export { run, type RunOptions } from './launch/run.js';
export { submit, type SubmitOptions } from './launch/submit.js';
export { readEpisodes, type Episode } from './runs/read.js';
