import { InputError } from '../../core/errors.js';

/** A call that changed nothing, with the HTTP status that says what its caller should do. */
export class Refusal extends InputError {
  constructor(
    readonly status: 400 | 401 | 404 | 409 | 410 | 413 | 429,
    message: string,
  ) {
    super(message);
  }
}

/** `why` completes "Episode 7 …". */
export function gone(episode: number, why: string): Refusal {
  return new Refusal(410, `Episode ${episode} ${why}. Start a new episode.`);
}
