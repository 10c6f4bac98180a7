/** What a thread, the owner of a fork server and the server itself tell each other, as lines of JSON. */
import type { Duplex } from 'node:stream';

export type FromThread =
  /**
   * `socket` is where the host is to listen, and `cursor` the file that it is to take as its cursor. `first` is set for
   * a thread's first host of a job, before which the server looks further for changes.
   */
  | { type: 'fork'; args: string[]; socket: string; cursor: string; first: boolean }
  /** The deadline has passed, and the server is still importing. */
  | { type: 'overdue' };

/** The owner hangs up before `forked` to have the host started afresh, and after it when the server has died. */
export type ToThread =
  | { type: 'forked'; pid: number }
  /** `detail` is the server's last lines and stack, when an overdue import was ended. */
  | { type: 'exited'; cause: string; setback?: boolean; detail?: string };

export type FromServer =
  | { type: 'imported' }
  /** The answers to requests, in their order. `became`: forking is unsafe, so the server is now that host. */
  | { type: 'forked'; pid: number }
  | { type: 'became' }
  | { type: 'stale' }
  | { type: 'exited'; pid: number; code: number; signal: string | null };

export function tell<T>(stream: Duplex, message: T): void {
  if (stream.writable) stream.write(`${JSON.stringify(message)}\n`);
}

/** An error, or a line that cannot be handled, closes the stream. */
export function hear<T>(stream: Duplex, onMessage: (message: T) => void): void {
  let rest = '';
  stream.on('error', () => stream.destroy());
  stream.setEncoding('utf8').on('data', (text: string) => {
    const lines = (rest + text).split('\n');
    rest = lines.pop()!;
    try {
      for (const line of lines) onMessage(JSON.parse(line) as T);
    } catch {
      stream.destroy();
    }
  });
}
