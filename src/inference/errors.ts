import { InputError, StepwellError } from '../core/errors.js';

/** The model failed on some of a request's rows. Sending them again would fail again; the other rows would not. */
export class ModelError extends StepwellError {
  override name = 'ModelError';

  constructor(
    message: string,
    /** Indexes into the request, ascending. Never empty. */
    readonly rows: readonly number[],
    /** The device was out of memory, so the rows may not be to blame after all. */
    readonly setback = false,
  ) {
    super(message);
  }
}

/** No inference server answered in time. Nothing is known to be wrong with the request. */
export class NoServerError extends StepwellError {
  override name = 'NoServerError';
}

/** Not even a model of one operator runs on the device, and not for want of memory. */
export class DeviceError extends InputError {
  constructor(
    message: string,
    readonly device: string,
  ) {
    super(message);
  }
}
