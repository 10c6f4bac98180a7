/** Makes a GIF of the one episode that a replay plays, from what its environment renders. */
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import gifenc from 'gifenc';
import type { SlotList } from '../core/columns.js';
import { messageOf } from '../core/errors.js';
import type { EnvSource, Frame, VectorEnv } from '../envs/contract.js';
import { FAILED, TRUNCATED, type GroupState } from '../envs/group-state.js';
import { show } from '../envs/show.js';
import { FILM, NO_FILM } from '../runs/layout.js';

const DEFAULT_FPS = 20;
/** Browsers show a shorter frame for 100 ms. */
const MIN_FRAME_MS = 20;
const MAX_SIDE_PX = 4096;

export class Film {
  /** The environment, filmed after its reset, every `stepsPerFrame` steps, and at its end. */
  readonly source: EnvSource;
  readonly #gif = gifenc.GIFEncoder();
  #size: string | undefined;
  #problem: string | undefined;

  constructor(
    source: EnvSource,
    private readonly episode: number,
    private readonly stepsPerFrame: number,
  ) {
    this.source = { ...source, create: (state, isolation) => this.#filmed(source.create(state, isolation), state) };
  }

  /** Writes the GIF, or why there is none. */
  async save(dir: string): Promise<void> {
    const problem = this.#problem ?? (this.#size ? undefined : 'the episode failed, and left no frame');
    if (problem !== undefined) return writeFile(join(dir, NO_FILM), problem);
    this.#gif.finish();
    await writeFile(join(dir, FILM), this.#gif.bytesView());
  }

  #filmed(env: VectorEnv, state: GroupState): VectorEnv {
    const shoot = async (slot: number): Promise<void> => {
      if (state.ended[slot] === FAILED || state.episode[slot] !== this.episode) return;
      try {
        const frame = await env.render?.(slot);
        if (frame === undefined) this.#problem = 'the environment does not render';
        else this.#add(frame);
      } catch (error) {
        this.#problem = `render failed: ${messageOf(error)}`;
      }
      // There will be no film, so the rest of the episode would be played for nothing.
      if (this.#problem !== undefined) state.ended[slot]! |= TRUNCATED;
    };
    return {
      reset: async (list: SlotList) => {
        // A failed episode is tried again, and the film is of its last attempt.
        this.#gif.reset();
        this.#size = undefined;
        await env.reset(list);
        await shoot(list.slots[0]!);
      },
      step: async (list: SlotList) => {
        const slot = list.slots[0]!;
        await env.step(list);
        const steps = state.step[slot]! + 1;
        if (steps % this.stepsPerFrame === 0 || state.ended[slot] || steps >= state.maxSteps) await shoot(slot);
      },
      close: () => env.close(),
    };
  }

  #add(frame: Frame): void {
    const rgba = rgbaOf(frame);
    const { width, height, fps } = frame;
    const size = `${width}×${height}`;
    if ((this.#size ??= size) !== size) throw new Error(`a frame is ${size}, but the first was ${this.#size}`);
    const palette = gifenc.quantize(rgba, 256);
    const delay = Math.max(MIN_FRAME_MS, 1000 / (fps || DEFAULT_FPS));
    this.#gif.writeFrame(gifenc.applyPalette(rgba, palette), width, height, { palette, delay });
  }
}

function rgbaOf(frame: Frame): Uint8ClampedArray {
  const { width = 0, height = 0, data } = (frame as Partial<Frame> | null) ?? {};
  const channels = (data?.length ?? 0) / (width * height);
  const fits = (side: number): boolean => Number.isInteger(side) && side > 0 && side <= MAX_SIDE_PX;
  if (!data || !fits(width) || !fits(height) || ![1, 3, 4].includes(channels)) {
    throw new Error(
      `expected { width, height, data }, up to ${MAX_SIDE_PX} a side and with 1, 3 or 4 bytes a pixel, but got ${show(frame)}`,
    );
  }
  const rgba = new Uint8ClampedArray(width * height * 4).fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) {
    for (let colour = 0; colour < 3; colour++) rgba[pixel * 4 + colour] = data[pixel * channels + (colour % channels)]!;
  }
  return rgba;
}
