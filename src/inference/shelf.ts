/**
 * A file in memory, through which a client gives large inputs to a server on the same machine. The client writes them
 * and a lane reads them, in one call each. A socket takes them in pieces, and makes and clears new pages for each.
 *
 * The client creates the file and names it to the server. It removes the name once the server has answered, and the
 * memory goes when both have closed it. Wherever any of this fails, the inputs go through the socket.
 */
import { randomBytes } from 'node:crypto';
import { closeSync, constants, fstatSync, openSync, readSync, rmSync, statfsSync, writeSync } from 'node:fs';
import { WireError } from '../wire/message.js';

/** Fewer bytes cost no more through the socket. */
export const LEAST_SHELVED_BYTES = 2 ** 16;
const MOST_BYTES = 2 ** 26;
/** A container's is 64 MB by default, and a program that has mapped a file there dies when it is full. */
const FOLDER = '/dev/shm';
const LEAVE_FREE_BYTES = 2 ** 30;
const NAME = /^[0-9a-f]{32}$/;

const pathOf = (name: string): string => `${FOLDER}/stepwell-${name}`;

function hasRoomFor(bytes: number): boolean {
  const { bavail, bsize } = statfsSync(FOLDER);
  return bavail * bsize >= bytes + LEAVE_FREE_BYTES;
}

/** The client's end. */
export class Shelf {
  /** In the order of the file. */
  readonly #taken: { id: number; start: number; end: number }[] = [];
  #size = 0;

  private constructor(
    readonly name: string,
    private readonly fd: number,
  ) {}

  static create(): Shelf | undefined {
    const name = randomBytes(16).toString('hex');
    try {
      return hasRoomFor(0) ? new Shelf(name, openSync(pathOf(name), 'wx', 0o600)) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Gives where the bytes lie until `free`, or nothing if there is no room. */
  put(id: number, bytes: Uint8Array): number | undefined {
    let [index, start] = [0, 0];
    while (index < this.#taken.length && start + bytes.length > this.#taken[index]!.start) {
      start = this.#taken[index++]!.end;
    }
    const end = start + bytes.length;
    try {
      if (end > this.#size && (end > MOST_BYTES || !hasRoomFor(end - this.#size))) return undefined;
      if (writeSync(this.fd, bytes, 0, bytes.length, start) < bytes.length) return undefined;
    } catch {
      return undefined;
    }
    this.#size = Math.max(this.#size, end);
    this.#taken.splice(index, 0, { id, start, end });
    return start;
  }

  free(id: number): void {
    const index = this.#taken.findIndex((taken) => taken.id === id);
    if (index >= 0) this.#taken.splice(index, 1);
  }

  removeName(): void {
    rmSync(pathOf(this.name), { force: true });
  }

  close(): void {
    closeSync(this.fd);
  }
}

/** The server's end. It must stay open for as long as a lane may read it. */
export class OpenShelf {
  #size = 0;

  private constructor(readonly fd: number) {}

  /** Gives nothing for a client on another machine, in another container or of another user. */
  static open(name: unknown): OpenShelf | undefined {
    if (typeof name !== 'string' || !NAME.test(name)) throw new WireError('A shelf has a name of 32 hex digits.');
    try {
      return new OpenShelf(openSync(pathOf(name), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK));
    } catch {
      return undefined;
    }
  }

  reaches(end: number): boolean {
    if (end > this.#size) this.#size = fstatSync(this.fd).size;
    return end <= Math.min(this.#size, MOST_BYTES);
  }

  close(): void {
    closeSync(this.fd);
  }
}

/** On a lane. */
export function readShelf(fd: number, start: number, target: Uint8Array): void {
  if (readSync(fd, target, 0, target.length, start) < target.length) throw new WireError('A shelf was cut short.');
}
