const TWO_32 = 2 ** 32;
/** PCG's 128-bit multiplier, low word first. */
const [M0, M1, M2, M3] = [0x9fccf645, 0x4385df64, 0x1fc65da4, 0x2360ed05];

/** Where each of the eight words that SeedSequence gives goes: each pair of 64-bit words has its high one first. */
const WORD_ORDER = Uint8Array.of(2, 3, 0, 1, 6, 7, 4, 5);

/**
 * The stream of `numpy.random.default_rng(seed)` for a seed below 2^32: SeedSequence, then PCG64. It works in 32-bit
 * words because BigInt allocates, and a random policy resets CartPole every 22 steps.
 */
export class Pcg64 {
  /** Four words of state, then four of increment, each low word first. */
  readonly #words = new Uint32Array(8);
  readonly #pool = new Int32Array(4);

  seed(seed: number): void {
    const pool = this.#pool;
    const words = this.#words;
    let key = 0x43b0d7e5;
    for (let i = 0; i < 4; i++) {
      pool[i] = fold(Math.imul((i === 0 ? seed : 0) ^ key, (key = Math.imul(key, 0x931e8875))));
    }
    for (let from = 0; from < 4; from++) {
      for (let to = 0; to < 4; to++) {
        if (from === to) continue;
        const hashed = fold(Math.imul(pool[from]! ^ key, (key = Math.imul(key, 0x931e8875))));
        pool[to] = fold((Math.imul(pool[to]!, 0xca01f9dd) - Math.imul(hashed, 0x4973f715)) | 0);
      }
    }
    key = 0x8b51f9dd | 0;
    for (let i = 0; i < 8; i++) {
      words[WORD_ORDER[i]!] = fold(Math.imul(pool[i & 3]! ^ key, (key = Math.imul(key, 0x58f38ded))));
    }

    // The increment is made odd, then added to the state, which is what a first step from a state of 0 comes to.
    for (let i = 7; i >= 4; i--) words[i] = (words[i]! << 1) | (i === 4 ? 1 : words[i - 1]! >>> 31);
    for (let i = 0, carry = 0; i < 4; i++) {
      const sum = words[i]! + words[i + 4]! + carry;
      words[i] = sum;
      carry = sum >= TWO_32 ? 1 : 0;
    }
    this.#advance();
  }

  uniform(low: number, high: number): number {
    this.#advance();
    const words = this.#words;
    // The state's halves are xored, then rotated right by its top six bits.
    const swap = words[3]! >>> 31;
    const turn = (words[3]! >>> 26) & 31;
    const lower = words[swap]! ^ words[swap + 2]!;
    const upper = words[1 - swap]! ^ words[3 - swap]!;
    const top = (upper >>> turn) | ((lower << 1) << (31 - turn));
    const bottom = (lower >>> turn) | ((upper << 1) << (31 - turn));
    return low + (high - low) * (((top >>> 0) * 2 ** 21 + (bottom >>> 11)) * 2 ** -53);
  }

  /**
   * state = state * multiplier + increment, column by column. A column's low word is exact by `imul`. Its sum in
   * doubles is off by far less than 2^31, so taking the low word away and rounding gives the exact carry.
   */
  #advance(): void {
    const words = this.#words;
    const s0 = words[0]!;
    const s1 = words[1]!;
    const s2 = words[2]!;
    let rest = words[4]!;
    words[0] = Math.imul(s0, M0) + rest;
    rest = words[5]! + carryOf(s0 * M0 + rest, words[0]);
    words[1] = Math.imul(s0, M1) + Math.imul(s1, M0) + rest;
    rest = words[6]! + carryOf(s0 * M1 + s1 * M0 + rest, words[1]);
    words[2] = Math.imul(s0, M2) + Math.imul(s1, M1) + Math.imul(s2, M0) + rest;
    rest = words[7]! + carryOf(s0 * M2 + s1 * M1 + s2 * M0 + rest, words[2]);
    words[3] = Math.imul(s0, M3) + Math.imul(s1, M2) + Math.imul(s2, M1) + Math.imul(words[3]!, M0) + rest;
  }
}

function fold(word: number): number {
  return word ^ (word >>> 16);
}

function carryOf(sum: number, lowWord: number): number {
  return Math.floor((sum - lowWord) / TWO_32 + 0.5);
}
