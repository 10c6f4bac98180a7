/** Whatever the environment hides and however the job is shaped, the result is the plain loop's or a refusal. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { InputError } from '../../dist/index.js';
import { assertSame, plainLoop, play } from './drawn.js';

/** Set these to search further: PROPERTY_RUNS=300 PROPERTY_SEED=7 node --test test/checks/property.test.js */
const { PROPERTY_RUNS = 12, PROPERTY_SEED = 1 } = process.env;

const STATES = ['none', 'resets', 'endings', 'steps', 'own generator', 'first seed'];
const SHARED_STATES = ['shared count', 'shared generator', 'shared variable'];
const sometimes = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });

const common = (...more) => ({
  state: fc.constantFrom(...STATES, ...SHARED_STATES, ...more),
  shows: fc.constantFrom('reward', 'observation', 'length', 'metric'),
  every: fc.constantFrom(1, 2, 5, 17),
  action: fc.constantFrom('discrete', 'box'),
  observation: fc.constantFrom('box', 'dict'),
  noise: fc.constantFrom(null, null, null, 'metric'),
});
const ARGS = {
  module: fc.record(common('global count')),
  python: fc.record({
    ...common(),
    wrapped: fc.oneof(
      fc.shuffledSubarray(['limit', 'flatten', 'record']),
      fc.shuffledSubarray(['limit', 'flatten', 'toll', 'normalise'], { maxLength: 2 }),
      fc.subarray(['limit', 'toll']).map((inner) => [...inner, 'normalise reward']),
    ),
  }),
};
const shape = fc.record({
  seeds: fc.oneof(
    fc
      .tuple(fc.nat(1000), fc.integer({ min: 1, max: 60 }))
      .map(([first, length]) => Array.from({ length }, (_, at) => first + at)),
    fc.uniqueArray(fc.nat(2 ** 31 - 1), { minLength: 1, maxLength: 20 }),
  ),
  threads: fc.integer({ min: 1, max: 3 }),
  numEnvs: sometimes(fc.integer({ min: 1, max: 16 })),
  envsPerHost: sometimes(fc.integer({ min: 1, max: 3 })),
  maxSteps: sometimes(fc.integer({ min: 1, max: 6 })),
  record: fc.boolean(),
});

for (const language of ['python', 'module']) {
  test(`a drawn ${language} environment gives the plain loop's episodes, or is refused`, async (t) => {
    const seen = { played: 0, refused: 0 };
    const holds = async (drawn, job) => {
      const args = { ...drawn };
      const [expected, outcome] = await Promise.all([
        plainLoop(language, args, job.seeds, job.maxSteps),
        play(language, args, { ...job }).catch((error) => error),
      ]);
      if (outcome instanceof Error) {
        seen.refused++;
        assert.ok(outcome instanceof InputError && args.wrapped?.includes('normalise'), outcome);
        return assert.match(outcome.message, /NormalizeObservation[^]*--instances kept[^]*--instances new/);
      }
      seen.played++;
      assertSame(outcome.results, expected, args);
      assert.equal(outcome.summary.status, 'completed');
    };
    const options = { seed: Number(PROPERTY_SEED), numRuns: Number(PROPERTY_RUNS), unbiased: true, endOnFailure: true };
    await fc.assert(fc.asyncProperty(ARGS[language], shape, holds), options);
    t.diagnostic(`${seen.played} played, ${seen.refused} refused`);
    assert.ok(seen.played > seen.refused);
  });
}
