import { InputError } from '../../core/errors.js';

/** Gives the address of a trace's page in Jaeger. */
export function jaegerLinker(given: string | undefined): (traceId: string) => string {
  const base = given ?? (process.env.STEPWELL_JAEGER_URL || 'http://localhost:16686');
  if (!/^https?:\/\//.test(base) || !URL.canParse(base)) {
    const source = given === undefined ? 'STEPWELL_JAEGER_URL' : '--jaeger';
    throw new InputError(`${source} is "${base}", but should be a URL such as http://localhost:16686.`);
  }
  return (traceId) => `${base.replace(/\/+$/, '')}/trace/${traceId}`;
}
