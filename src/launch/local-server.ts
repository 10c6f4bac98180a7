import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { StepwellError } from '../core/errors.js';

const CLI = fileURLToPath(new URL('../cli/main.js', import.meta.url));

export interface LocalServerOptions {
  threads?: number;
  /** Where its run folders go. By default they are temporary. */
  data?: string;
}

export interface LocalServer {
  scheduler: string;
  token: string;
  close(): Promise<unknown>;
}

/** Starts `stepwell serve --private`. It is a process of its own, so it goes on collecting while the caller computes. */
export async function startLocalServer({ threads, data }: LocalServerOptions): Promise<LocalServer> {
  const flags = Object.entries({ threads, data }).flatMap(([name, value]) =>
    value === undefined ? [] : `--${name}=${value}`,
  );
  const child = spawn(process.execPath, [CLI, 'serve', '--private', ...flags], {
    stdio: ['pipe', 'pipe', 'inherit'],
    detached: true,
  });
  const exited = once(child, 'exit');
  const close = (): Promise<unknown> => {
    child.stdin.destroy();
    return exited;
  };
  for await (const line of createInterface(child.stdout)) return { ...(JSON.parse(line) as LocalServer), close };
  await close();
  throw new StepwellError('The local server did not start. Its reason is on standard error.');
}
