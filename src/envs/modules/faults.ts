import { isSetbackError } from '../../core/setbacks.js';
import type { Fault } from '../group-state.js';
import { show } from '../show.js';

/** A module broke the contract. The message says it all, since the stack would show only Stepwell's own code. */
export class Breach extends Error {}

const OWN_CODE = new URL('../../', import.meta.url).href;

/** What a module threw or broke, with a stack trace. Only a setback has a `kind`. */
export function causeOf(thrown: unknown): Pick<Fault, 'message' | 'detail'> & { kind?: 'setback' } {
  if (thrown instanceof Breach) return { message: thrown.message };
  if (!(thrown instanceof Error)) return { message: `threw ${show(thrown)}` };
  const isPlumbing = (line: string): boolean =>
    /^\s+at /.test(line) && (line.includes(OWN_CODE) || line.includes('node:internal'));
  const stack = String(thrown.stack).split('\n');
  // Stepwell's own frames are left out, unless it arose in one of them.
  const origin = stack.find((line) => /^\s+at .*:\d+\)?$/.test(line) && !/[( ]node:/.test(line));
  const detail = stack.filter((line) => origin?.includes(OWN_CODE) || !isPlumbing(line)).join('\n');
  return { message: String(thrown).split('\n')[0]!, detail, ...(isSetbackError(thrown) && { kind: 'setback' }) };
}

export function lateMessage(timeoutMs: number): string {
  return `its promise did not settle within ${timeoutMs / 1000} s`;
}
