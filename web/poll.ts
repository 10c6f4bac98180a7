import { useEffect, useState } from 'preact/hooks';
import { API_VERSION } from '../src/api/contract.js';
import { messageOf } from '../src/core/errors.js';

const MIN_PAUSE_MS = 2000;
/** A long run takes the scheduler a while to read, so a page rests for this many times as long as its answer took. */
const PAUSE_FACTOR = 5;
const MAX_PAUSE_MS = 60_000;

export interface Access {
  token: string;
  onRefused: () => void;
}

/** The last value stays while later requests fail. */
export interface Polled<T> {
  value?: T;
  error?: string;
  /** The scheduler answered that it has no such thing. */
  missing?: boolean;
}

/**
 * Asks the scheduler for `path`, again and again while `repeat` holds, and once more when it stops holding.
 * A request that gets no answer is always made again. A tab that is not being shown asks nothing.
 */
export function usePolled<T>(path: string, { token, onRefused }: Access, repeat = true): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({});
  useEffect(() => {
    const stop = new AbortController();
    const ask = async (): Promise<void> => {
      if (stop.signal.aborted) return;
      const startMs = performance.now();
      const { refused, ...answer } = await request<T>(path, token, stop.signal);
      if (stop.signal.aborted) return;
      if (refused) return onRefused();
      setPolled(({ value }) => ({ value, ...answer }));
      if (!repeat && (answer.missing || !answer.error)) return;
      const pauseMs = Math.min(MAX_PAUSE_MS, Math.max(MIN_PAUSE_MS, PAUSE_FACTOR * (performance.now() - startMs)));
      setTimeout(() => requestAnimationFrame(() => void ask()), pauseMs);
    };
    void ask();
    return () => stop.abort();
  }, [path, token, repeat]);
  return polled;
}

async function request<T>(path: string, token: string, signal: AbortSignal): Promise<Polled<T> & { refused?: true }> {
  // Anything else cannot be sent in a header, and so cannot be the token.
  if (!/^[\x21-\x7e]+$/.test(token)) return { refused: true };
  try {
    // The path is relative, so that the page works behind a proxy that serves it under a prefix.
    const response = await fetch(`v${API_VERSION}/${path}`, {
      headers: { authorization: `Bearer ${token}` },
      cache: 'no-store',
      signal,
    });
    if (response.status === 401) return { refused: true };
    if (response.ok) return { value: (await response.json()) as T };
    return {
      missing: response.status === 404,
      error: ((await response.json()) as { error: { message: string } }).error.message,
    };
  } catch (error) {
    return { error: `The scheduler does not answer (${messageOf(error)}). Trying again.` };
  }
}
