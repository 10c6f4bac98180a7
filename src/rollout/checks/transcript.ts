/** One playing of an episode: its actions, so that it can be played again, and digests of what the environment gave. */
import { crc32 } from 'node:zlib';
import type { Column } from '../../core/columns.js';
import type { TranscriptData } from '../../core/checks.js';
import { FAILED, type GroupState } from '../../envs/group-state.js';

/** A longer episode is cut here. That is about 10,000 steps of six joints, or 25,000 of one choice. */
const MAX_BYTES = 2 ** 18 + 2 ** 16;
const DIGEST_BYTES = 8;

/** The parts that are compared at every step. Each metric is a part too, and so is the game's own score. */
export const OBSERVATION = 'observation';
export const REWARD = 'reward';
export const SCORE = 'score';

export interface Difference {
  part: string;
  /** How many steps had been taken. */
  steps: number;
}

/**
 * Each reset or step has a row, and the last one has no actions unless the step that took them failed:
 *
 *   | digest of observations, masks, turns and ending | digest of rewards and ending | every agent's actions |
 *    4 bytes                                           4 bytes
 */
export class Transcript {
  /** The resets and steps that gave a result. */
  results = 0;
  /** Whether the call after those failed. */
  failed = false;
  /** False while the episode is still being played. */
  closed = false;
  /** The metrics and the game's own score, if the episode ended. */
  ending: Record<string, number> | undefined;
  #rows: Buffer = Buffer.alloc(0);
  #rowBytes = DIGEST_BYTES;
  #wake: (() => void) | undefined;

  constructor(readonly seed: number) {}

  static from({ rows, rowBytes, ...rest }: TranscriptData): Transcript {
    const transcript = Object.assign(new Transcript(rest.seed), rest, { closed: true });
    transcript.#rows = Buffer.from(rows, 'base64');
    transcript.#rowBytes = rowBytes;
    return transcript;
  }

  /** The steps that a replay is to take. */
  get steps(): number {
    return this.results - (this.failed ? 0 : 1);
  }

  /** As much of it as fits in `maxBytes`. */
  toData(maxBytes = Infinity): TranscriptData {
    const rowBytes = this.#rowBytes;
    const results = Math.min(this.results, Math.max(1, Math.floor(maxBytes / rowBytes)));
    const whole = results === this.results;
    const rows = this.#rows.toString('base64', 0, results * rowBytes);
    return {
      seed: this.seed,
      results,
      rowBytes,
      rows,
      failed: whole && this.failed,
      ending: whole ? this.ending : undefined,
    };
  }

  /** Notes what the slot's reset or step has just given. */
  addResult(state: GroupState, slot: number): void {
    if (this.closed || state.ended[slot] === FAILED) return;
    if (this.results === 0) this.#rowBytes += actionsOf(state, slot).reduce((sum, { length }) => sum + length, 0);
    const at = this.results++ * this.#rowBytes;
    if (at + this.#rowBytes > this.#rows.length) this.#rows = Buffer.concat([this.#rows], 2 * at + 16 * this.#rowBytes);
    this.#rows.writeUInt32LE(digestOfObservation(state, slot), at);
    this.#rows.writeUInt32LE(digestOfReward(state, slot), at + 4);
    if (state.ended[slot]) this.ending = endingOf(state, slot);
    if (state.ended[slot] || (at > MAX_BYTES && this.results > 3)) this.close();
    else this.#wake?.();
  }

  /** Notes the actions that the slot is about to take. */
  addActions(state: GroupState, slot: number): void {
    if (this.closed) return;
    let at = (this.results - 1) * this.#rowBytes + DIGEST_BYTES;
    for (const bytes of actionsOf(state, slot)) {
      this.#rows.set(bytes, at);
      at += bytes.length;
    }
  }

  /** Gives the slot the actions that were taken at its present step. */
  copyActions(state: GroupState, slot: number): void {
    let at = state.step[slot]! * this.#rowBytes + DIGEST_BYTES;
    for (const bytes of actionsOf(state, slot)) bytes.set(this.#rows.subarray(at, (at += bytes.length)));
  }

  close({ failed = false } = {}): void {
    if (this.closed) return;
    this.closed = true;
    this.failed = failed;
    this.#wake?.();
  }

  /** A promise, unless it is closed or has that many results already. One caller may wait at a time. */
  reach(results: number): Promise<void> | undefined {
    if (this.closed || this.results >= results) return undefined;
    return new Promise((resolve) => {
      this.#wake = () => (this.closed || this.results >= results) && resolve();
    });
  }

  /** Whether the two have the same observation after that many steps. */
  seesAs(other: Transcript, steps: number): boolean {
    return this.#digest(steps, 0) === other.#digest(steps, 0);
  }

  /** Each part that differs, as far as both go, with the first step at which it does. */
  differencesFrom(other: Transcript): Difference[] {
    const common = Math.min(this.results, other.results);
    const onlyOneFailed = (this.failed && other.results > common) || (other.failed && this.results > common);
    const differences = [OBSERVATION, REWARD].flatMap((part, index) => {
      let steps = 0;
      while (steps < common && this.#digest(steps, index) === other.#digest(steps, index)) steps++;
      return steps < common || onlyOneFailed ? [{ part, steps }] : [];
    });
    const [mine, theirs] = [this.ending, other.ending];
    if (!mine || !theirs) return differences;
    const parts = Object.keys({ ...mine, ...theirs }).filter((part) => mine[part] !== theirs[part]);
    return [...differences, ...parts.map((part) => ({ part, steps: common - 1 }))];
  }

  #digest(row: number, index: number): number {
    return this.#rows.readUInt32LE(row * this.#rowBytes + 4 * index);
  }
}

export function isMetric(part: string): boolean {
  return part.startsWith('metric ');
}

/** Completes "with the same actions, …". */
export function describeDifference({ part, steps }: Difference, seed: number): string {
  return `the ${part} ${steps === 0 ? 'at reset' : `at step ${steps - 1}`} with seed ${seed} differed`;
}

function bytesOf(data: ArrayBufferView & { BYTES_PER_ELEMENT: number }, size: number, slot: number): Uint8Array {
  const length = size * data.BYTES_PER_ELEMENT;
  return new Uint8Array(data.buffer, data.byteOffset + slot * length, length);
}

const columnBytes = ({ data, field }: Column, slot: number): Uint8Array => bytesOf(data, field.size, slot);

function actionsOf(state: GroupState, slot: number): Uint8Array[] {
  return state.agents.flatMap(({ action }) => action.map((column) => columnBytes(column, slot)));
}

/** Leaves out what the environment does not write: the columns of an agent that does not act, and a mask at the end. */
function digestOfObservation({ agents, ended, slots }: GroupState, slot: number): number {
  let digest = ended[slot]!;
  for (const { acting, observation, mask } of agents) {
    digest = crc32(bytesOf(acting, 1, slot), digest);
    if (!acting[slot]) continue;
    for (const column of observation) digest = crc32(columnBytes(column, slot), digest);
    const legal = mask && !ended[slot] ? bytesOf(mask, mask.length / slots, slot) : undefined;
    if (legal?.includes(0)) digest = crc32(legal, digest);
  }
  return digest;
}

function digestOfReward({ agents, ended, step }: GroupState, slot: number): number {
  if (step[slot] === 0) return 0;
  return agents.reduce((digest, { reward }) => crc32(bytesOf(reward, 1, slot), digest), ended[slot]!);
}

function endingOf({ metrics, score }: GroupState, slot: number): Record<string, number> {
  const named = Object.entries(metrics[slot] ?? {}).map(([name, value]) => [`metric ${name}`, value] as const);
  return Object.fromEntries(Number.isNaN(score[slot]) ? named : [...named, [SCORE, score[slot]!]]);
}
