/** A random stream for each slot (xoshiro128**), which depends only on the episode's seed and the agent's index. */
export class Noise {
  readonly #state: Int32Array;

  constructor(
    slots: number,
    private readonly agentIndex: number,
  ) {
    this.#state = new Int32Array(slots * 4);
  }

  seed(slot: number, seed: number): void {
    // Both numbers go in whole, so that no two pairs share a stream.
    const state = this.#state;
    const at = slot * 4;
    state[at] = mix(seed + 0x9e3779b9);
    state[at + 1] = mix(state[at] + this.agentIndex);
    state[at + 2] = mix(state[at + 1]! + 0x3c6ef372);
    state[at + 3] = mix(state[at + 2]! ^ state[at]) | 1;
  }

  /** Between 0 and 1, and never either. */
  uniform(slot: number): number {
    const state = this.#state;
    const at = slot * 4;
    const a = state[at]!;
    const b = state[at + 1]!;
    const c = state[at + 2]! ^ a;
    const d = state[at + 3]! ^ b;
    state[at] = a ^ d;
    state[at + 1] = b ^ c;
    state[at + 2] = c ^ (b << 9);
    state[at + 3] = rotate(d, 11);
    return ((Math.imul(rotate(Math.imul(b, 5), 7), 9) >>> 0) + 0.5) / 2 ** 32;
  }

  /** A standard normal, by Box and Muller's method. */
  normal(slot: number): number {
    return Math.sqrt(-2 * Math.log(this.uniform(slot))) * Math.cos(2 * Math.PI * this.uniform(slot));
  }
}

export function normalLogDensity(deviate: number): number {
  return -(deviate * deviate + Math.log(2 * Math.PI)) / 2;
}

function rotate(bits: number, places: number): number {
  return (bits << places) | (bits >>> (32 - places));
}

/** MurmurHash3's finaliser: one to one, and each bit affects all others. */
function mix(bits: number): number {
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}
