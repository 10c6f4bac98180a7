import type { Explanation } from '../analysis/explain/types.js';
import type { RunSummary } from '../analysis/summary.js';
import { InputError } from '../core/errors.js';
import type { FollowOptions } from '../launch/follow.js';
import { EXIT, print, say } from './output.js';
import { Progress } from './progress.js';
import { explainFolder } from './run-source.js';

/** Shows a job's progress, and then its result. */
export async function watch(
  json: boolean | undefined,
  start: (options: FollowOptions) => Promise<RunSummary>,
  present?: (summary: RunSummary) => Promise<string>,
): Promise<void> {
  const progress = new Progress();
  let early: Promise<Explanation | undefined> | undefined;
  const running = start({
    onEnded: (explanation) => void (early = explanation.catch(() => undefined)),
    onProgress: (status) => progress.show(status),
    onWarning: (message) => progress.note(message),
    onOutput: (text) => progress.write(text),
  }).finally(() => progress.stop());
  const [summary, { explainEnding, resultTable }] = await Promise.all([running, import('./result.js')]);
  process.exitCode = summary.status === 'completed' ? EXIT.done : EXIT.failed;
  if (summary.policies.length === 0 && !json) return say('Stopped before the first episode.');
  await print((await present?.(summary)) ?? (json ? `${JSON.stringify(summary)}\n` : resultTable(summary)));
  await sayVerdict(summary.dir, await early);
  explainEnding(summary);
}

/** Ends a run with what limited it, and with the most notable thing that happened. */
async function sayVerdict(dir: string, known: Explanation | undefined): Promise<void> {
  try {
    const { threadSeconds, verdict } = known ?? (await explainFolder(dir, {}));
    if (threadSeconds > 0) say(`${verdict.join('\n')}\n"stepwell explain" on the run folder says more.`);
  } catch (error) {
    // The run's result stands, and `explain` itself says what is wrong.
    if (!(error instanceof InputError)) throw error;
  }
}
