import { once } from 'node:events';

export const EXIT = { done: 0, failed: 1, badInput: 2 } as const;

/** Text from users and their environments must not drive the terminal. */
export function plain(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, '');
}

/** Writes a line of progress or explanation. Standard output is for results. */
export function say(message: string): void {
  process.stderr.write(`${plain(message)}\n`);
}

export function noteIfIncomplete(episodes: number, total: number): void {
  if (episodes < total) say(`note: the run is incomplete: it has ${episodes} of its ${total} episodes.`);
}

/** Writes results, no faster than they are read. */
export async function print(text: string): Promise<void> {
  if (!process.stdout.write(text)) await once(process.stdout, 'drain');
}

/** The first Ctrl-C or SIGTERM aborts the signal. A second Ctrl-C ends the process at once. */
export function stopSignal(): AbortSignal {
  const stop = new AbortController();
  let firstMs = Infinity;
  const onSignal = (): void => {
    // `npx` and `npm run` pass on a Ctrl-C that the terminal has sent here too, so the first one comes twice.
    if (performance.now() - firstMs > 500) process.exit(EXIT.failed);
    firstMs = Math.min(firstMs, performance.now());
    stop.abort();
  };
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  return stop.signal;
}
