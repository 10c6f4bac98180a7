import { baseUrl } from '../../core/address.js';

const DEFAULT_URL = 'http://localhost:16686';

/** Gives the address of a trace's page in Jaeger. */
export function jaegerLinker(given: string | undefined): (traceId: string) => string {
  const source = given === undefined ? 'STEPWELL_JAEGER_URL' : '--jaeger';
  const base = baseUrl(given ?? (process.env.STEPWELL_JAEGER_URL || DEFAULT_URL), source, DEFAULT_URL);
  return (traceId) => `${base}/trace/${traceId}`;
}
