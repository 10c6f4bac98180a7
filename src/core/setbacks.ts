/**
 * A setback is a fault that is Stepwell's or the machine's, and says nothing about the episode that met it. That episode
 * is never listed as failed. It is tried again, and if that does not help the job stops and leaves it missing.
 */
import { StepwellError } from './errors.js';

/** How often one episode, or one task, may meet a setback. */
export const MAX_SETBACKS = 3;

/** The exit code by which a host says that the environment is not to blame. It is the usual EX_TEMPFAIL. */
const SETBACK_EXIT_CODE = 75;
/** Those of an operator, the out-of-memory killer and a `ulimit`. SIGBUS comes from shared memory that is full. */
const SETBACK_SIGNALS = ['SIGKILL', 'SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT', 'SIGBUS', 'SIGXCPU', 'SIGXFSZ'];
const SETBACK_CODES: unknown[] = [
  ...['ENOSPC', 'EDQUOT', 'EMFILE', 'ENFILE', 'ENOMEM', 'ENOBUFS', 'EAGAIN', 'EIO', 'ESTALE'],
  ...['ERR_WORKER_OUT_OF_MEMORY', 'ERR_WORKER_INIT_FAILED', 'ERR_MEMORY_ALLOCATION_FAILED'],
];
const MAX_CAUSES = 8;

/** For a process that ended without Stepwell having asked it to. */
export function isSetbackExit({ code, signal }: { code: number | null; signal: string | null }): boolean {
  return signal ? SETBACK_SIGNALS.includes(signal) : code === SETBACK_EXIT_CODE;
}

/** Whether the machine ran out of something, by the code of the error or of one that it wraps. */
export function isSetbackError(error: unknown, depth = 0): boolean {
  if (typeof error !== 'object' || error === null || depth === MAX_CAUSES) return false;
  const { code, cause, errors } = error as { code?: unknown; cause?: unknown; errors?: unknown };
  const wrapped = [cause, ...(error instanceof AggregateError ? (errors as unknown[]) : [])];
  return SETBACK_CODES.includes(code) || wrapped.some((inner) => isSetbackError(inner, depth + 1));
}

/** What stops a job. `what` is the episode or the task that met the setbacks. */
export function tooManySetbacks(
  what: string,
  { message, detail }: { message: string; detail?: string },
): StepwellError {
  return new StepwellError(
    `${what} could not be played in ${MAX_SETBACKS} attempts: ${message}\n` +
      'That is not counted as a failed episode. Once the cause is gone, the same command plays what is missing.' +
      (detail ? `\n${detail}` : ''),
  );
}
