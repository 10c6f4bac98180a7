/** A failure whose message says all that a user needs, so it is shown with no stack trace. */
export class StepwellError extends Error {
  override name = 'StepwellError';
}

/** Something the user gave is wrong. The message names the cause and the fix; the command exits with 2. */
export class InputError extends StepwellError {
  override name = 'InputError';
}

/** Bad input that shows only once a job is under way. No other worker would do better, so the job ends with no result. */
export class JobRefusal extends InputError {}

/** An error as plain data, since errors lose their class between threads, processes and machines. */
export interface ErrorData {
  kind: 'input' | 'known' | 'bug';
  message: string;
  /** Set for a `JobRefusal`. */
  endsJob?: boolean;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function errorToData(error: unknown): ErrorData {
  if (error instanceof JobRefusal) return { kind: 'input', message: error.message, endsJob: true };
  if (error instanceof StepwellError) {
    return { kind: error instanceof InputError ? 'input' : 'known', message: error.message };
  }
  return { kind: 'bug', message: (error instanceof Error && error.stack) || String(error) };
}

export function errorFromData({ kind, message }: ErrorData): Error {
  return new { input: InputError, known: StepwellError, bug: Error }[kind](message);
}
