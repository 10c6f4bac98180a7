import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ReturnBins } from '../../dist/analysis/returns.js';

function binned(byPolicy, shardSize = 1000) {
  const bins = new ReturnBins();
  for (const [hash, values] of Object.entries(byPolicy)) {
    for (let first = 0; first < values.length; first += shardSize) {
      bins.add(hash, { returns: Float64Array.from(values.slice(first, first + shardSize)) });
    }
  }
  return bins.returns;
}

const series = (length, valueAt) => Array.from({ length }, (_, index) => valueAt(index));
const noise = (index) => Math.sin(index * 12.9898);

const CASES = {
  'whole returns': { a: series(5000, (i) => 8 + (i % 493)) },
  'wins and losses': { a: series(999, (i) => (i % 3) - 1), b: [1, 1, 1] },
  'hundredths, which lie on the edges': { a: series(58, (i) => i / 100) },
  'negative returns': { a: series(5000, (i) => -900 + 700 * noise(i)) },
  'a range that keeps growing': { a: series(5000, (i) => noise(i) * 1.01 ** i) },
  'policies far apart': { a: series(2000, (i) => noise(i) / 1000), b: series(2000, (i) => 1e6 + noise(i)) },
  'small differences between large returns': { a: series(2000, (i) => 1e6 + noise(i)) },
  'tiny returns': { a: series(2000, (i) => 1e-12 * noise(i)) },
  'huge returns': { a: [-1e300, 0, 1e300] },
  'one return': { a: [0.25] },
  'only zeros': { a: [0, 0, 0] },
  'one huge return': { a: [1e20] },
};

for (const [name, byPolicy] of Object.entries(CASES)) {
  test(`${name}: each bin holds what a plain count finds, however the episodes are cut into shards`, () => {
    const { edges, policies } = binned(byPolicy);
    assert.ok(edges.length >= 2 && edges.length <= 61, `${edges.length} edges`);
    for (const [hash, values] of Object.entries(byPolicy)) {
      const counts = edges
        .slice(1)
        .map((to, bin) => values.filter((value) => value >= edges[bin] && value < to).length);
      assert.deepEqual(policies[hash], { min: Math.min(...values), max: Math.max(...values), counts });
      assert.equal(
        counts.reduce((sum, count) => sum + count),
        values.length,
      );
    }
    assert.deepEqual(binned(byPolicy, 7), binned(byPolicy));
  });
}

test('edges are round, and whole returns get whole bins', () => {
  assert.deepEqual(binned({ a: [-1, 1, 1] }), {
    edges: [-1, 0, 1, 2],
    exact: true,
    policies: { a: { min: -1, max: 1, counts: [1, 0, 2] } },
  });
  assert.deepEqual(binned({ a: [500, 500] }).edges, [500, 501]);
  assert.deepEqual(
    binned({ a: [8, 500] }).edges,
    series(52, (bin) => 10 * bin),
  );
});

test('failed episodes are left out, and so is a policy that has no others', () => {
  assert.deepEqual(binned({ a: [NaN, 2], b: [NaN] }).policies, { a: { min: 2, max: 2, counts: [1] } });
  assert.deepEqual(binned({ a: [NaN] }), { edges: [], exact: false, policies: {} });
});

test('a million different returns take no more room than a few', () => {
  const returns = binned({ a: series(1e6, (i) => 300 * noise(i)) }, 50_000);
  assert.equal(
    returns.policies.a.counts.reduce((sum, count) => sum + count),
    1e6,
  );
  assert.ok(JSON.stringify(returns).length < 1000);
});
