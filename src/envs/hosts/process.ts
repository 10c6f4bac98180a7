import type { Duplex } from 'node:stream';
import { isSetbackExit } from '../../core/setbacks.js';
import { Child, type Exit } from '../../processes/child.js';
import type { HostCommand } from './command.js';
import type { CursorFile } from './cursor-file.js';

/** A host's process, whether it was started afresh or forked. All that it has started ends with it. */
export interface HostProcess {
  /** Both are undefined while there is no process, and if there never is one. */
  readonly pid: number | undefined;
  readonly socket: Duplex | undefined;
  readonly running: boolean;
  /** Never rejects. */
  readonly exited: Promise<Pick<Exit, 'cause' | 'tail'> & { setback: boolean }>;
  signal(name: 'SIGTERM' | 'SIGKILL'): void;
}

export function spawnHost({ file, args, env }: HostCommand, root: string, cursor: CursorFile): HostProcess {
  const { process: child, exited } = new Child(file, args, { env, cwd: root, extraStdio: ['pipe', cursor.fd] });
  return {
    pid: child.pid,
    socket: child.pid === undefined ? undefined : (child.stdio[3] as Duplex),
    get running() {
      return child.exitCode === null && child.signalCode === null;
    },
    exited: exited.then((exit) => ({ ...exit, setback: isSetbackExit(exit) })),
    signal: (name) => void child.kill(name),
  };
}

/** Signals a process that is no child of this one, or with a negative `pid` its group. It may have ended already. */
export function signalIfAlive(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (!['ESRCH', 'EPERM'].includes((error as NodeJS.ErrnoException).code!)) throw error;
  }
}
