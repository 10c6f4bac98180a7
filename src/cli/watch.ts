import type { RunSummary } from '../analysis/summary.js';
import type { FollowOptions } from '../launch/follow.js';
import { sayVerdict } from './explain.js';
import { EXIT, print, say } from './output.js';
import { Progress } from './progress.js';

/** Shows a job's progress, and then its result. */
export async function watch(
  json: boolean | undefined,
  start: (options: FollowOptions) => Promise<RunSummary>,
  present?: (summary: RunSummary) => Promise<string>,
): Promise<void> {
  const progress = new Progress();
  const running = start({
    onProgress: (status) => progress.show(status),
    onWarning: (message) => progress.note(message),
    onOutput: (text) => progress.write(text),
  }).finally(() => progress.stop());
  const [summary, { explainEnding, resultTable }] = await Promise.all([running, import('./result.js')]);
  process.exitCode = summary.status === 'completed' ? EXIT.done : EXIT.failed;
  if (summary.policies.length === 0 && !json) return say('Stopped before the first episode.');
  await print((await present?.(summary)) ?? (json ? `${JSON.stringify(summary)}\n` : resultTable(summary)));
  await sayVerdict(summary.dir);
  explainEnding(summary);
}
