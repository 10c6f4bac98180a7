import { basename, resolve, sep } from 'node:path';
import { jobSchema, type Job, type PolicyRef, type Settings } from '../core/job.js';
import { validate } from '../core/validate.js';
import { readBundle, type Bundle } from '../policy/bundle.js';

export interface PreparedJob {
  settings: Settings;
  policies: PolicyRef[];
  bundles: Bundle[];
}

/** Checks a job, and reads and hashes its policies. */
export async function prepareJob(job: Job): Promise<PreparedJob> {
  const { policy, ...checked } = validate(jobSchema, job, 'The job');
  // As JSON, so that it compares equal to what a run folder or the scheduler gives back.
  const settings = JSON.parse(JSON.stringify(checked)) as Settings;
  const paths = [...new Set([policy].flat().map((path) => (path === 'random' ? path : resolve(path))))];
  const policies: PolicyRef[] = [];
  const bundles: Bundle[] = [];
  for (const path of paths) {
    const bundle = path === 'random' ? undefined : await readBundle(path);
    if (bundle) bundles.push(bundle);
    policies.push({ name: bundle ? nameOf(path, paths) : path, hash: bundle?.hash ?? 'random' });
  }
  return { settings, policies, bundles };
}

/** The file's name without `.onnx`, behind as many of its folders as it takes to tell it from the others. */
function nameOf(path: string, paths: readonly string[]): string {
  const tail = (of: string, parts: number): string =>
    of
      .replace(/\.onnx$/i, '')
      .split(sep)
      .slice(-parts)
      .join('/');
  for (let parts = 1; parts <= path.split(sep).length; parts++) {
    const name = tail(path, parts);
    if (paths.every((other) => other === path || tail(other, parts) !== name)) return name;
  }
  return basename(path);
}
