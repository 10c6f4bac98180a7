/** What the page shows of one run. Its size does not grow with the run's length. */
import type { Settings } from '../core/job.js';
import { readManifest } from '../runs/manifest.js';
import { Scores, type Comparison } from './compare.js';
import { explain, type ExplainOptions } from './explain/explain.js';
import type { Explanation } from './explain/types.js';
import { ReturnBins, type Returns } from './returns.js';
import { summarize, type RunSummary } from './summary.js';

/** A report is made to be passed on, so it names neither the run's folder nor its collector. */
export interface Results extends Omit<RunSummary, 'dir'> {
  created: string;
  settings: Omit<Settings, 'otlp'>;
  returns: Returns;
  /** Only for several policies. */
  comparison?: Comparison;
}

export interface Report {
  results: Results;
  explanation: Explanation;
}

export async function readResults(dir: string): Promise<Results> {
  const { created, settings, policies } = await readManifest(dir);
  const bins = new ReturnBins();
  const scores = policies.length > 1 ? new Scores({ settings, policies }) : undefined;
  const summary: Results & Partial<RunSummary> = {
    ...(await summarize(dir, (policy, block) => {
      bins.add(policy.hash, block);
      scores?.add(policy, block);
    })),
    created,
    settings,
    returns: bins.returns,
  };
  if (scores) summary.comparison = scores.compare(summary);
  delete summary.dir;
  delete settings.otlp;
  return summary;
}

export async function readReport(dir: string, options?: ExplainOptions): Promise<Report> {
  const [results, explanation] = await Promise.all([readResults(dir), explain(dir, options)]);
  return { results, explanation };
}
