import { writeSync } from 'node:fs';

const pause = new Int32Array(new SharedArrayBuffer(4));

/**
 * Makes this thread's output blocking. Node would queue it for the main thread without bound, and lose the queue when
 * the thread is ended, which is when its last lines matter most.
 */
export function printDirectly(): void {
  for (const stream of [process.stdout, process.stderr]) {
    stream._writev = (chunks, done): void => {
      for (const { chunk, encoding } of chunks) writeAll(Buffer.from(chunk as string, encoding));
      done();
    };
  }
}

function writeAll(bytes: Buffer): void {
  for (let offset = 0; offset < bytes.length;) {
    try {
      offset += writeSync(2, bytes, offset);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') return;
      Atomics.wait(pause, 0, 0, 1);
    }
  }
}
