/** Seeds fit a C `int`, which is what most simulators take. */
export const MAX_SEED = 0x7fffffff;

/** A number in [0, 1) that depends on the seed and on `stream` alone. */
export function uniformOf(seed: number, stream: number): number {
  let bits = seed ^ Math.imul(stream + 1, 0x9e3779b9);
  for (const factor of [0x7feb352d, 0x846ca68b]) bits = Math.imul(bits ^ (bits >>> 16), factor);
  return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
}

/**
 * The seed of a job's episode. Job seed 0 gives Gymnasium's usual 0, 1, 2…, and job seeds 0 to 99 share no seed in
 * their first ten million episodes. A plain `*` would lose low bits past 2^53.
 */
export function episodeSeed(jobSeed: number, episode: number): number {
  return (Math.imul(jobSeed, 1327217885) + episode) & MAX_SEED;
}

/** The seed of an episode of a job, which may list its own. */
export function seedAt({ seed, seeds }: { seed: number; seeds?: readonly number[] }, episode: number): number {
  return seeds?.[episode] ?? episodeSeed(seed, episode);
}
