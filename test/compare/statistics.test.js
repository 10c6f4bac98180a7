import assert from 'node:assert/strict';
import { test } from 'node:test';
import { interquartileMean, Mean } from '../../dist/analysis/mean.js';
import { rank, verdictOf } from '../../dist/analysis/ranking.js';
import { uniformOf } from '../../dist/core/seeds.js';

let draws = 0;
const uniform = () => uniformOf(draws++, 7);
const normal = () => Math.sqrt(-2 * Math.log(1 - uniform())) * Math.cos(2 * Math.PI * uniform());
const exponential = () => -Math.log(1 - uniform());
const sample = (length, draw) => new Float64Array(length).map((_, index) => draw(index));
const contenders = (...all) => all.map((scores, index) => ({ name: `p${index}`, hash: `${index}`, scores }));
const standings = (ranked) => ranked.map(({ standing }) => standing);

function meanOf(values) {
  const mean = new Mean();
  for (const value of values) mean.add(value);
  return mean;
}

function shareOf(trials, happens) {
  let count = 0;
  for (let trial = 0; trial < trials; trial++) if (happens()) count++;
  return count / trials;
}

/** How to draw, the true mean, and the true interquartile mean. */
const RETURNS = {
  normal: [() => 100 + 20 * normal(), 100, 100],
  skewed: [exponential, 1, 1.5 * (1 - Math.log(0.75)) - 0.5 * (1 - Math.log(0.25))],
  'won or lost': [() => +(uniform() < 0.3), 0.3, 0.1],
  'two peaks': [() => (uniform() < 0.5 ? -100 : 200) + 60 * normal(), 50, 50],
};

for (const [name, [draw, mean, iqm]] of Object.entries(RETURNS)) {
  test(`95% intervals cover the truth 93 to 97% of the time: ${name}`, () => {
    const assertCovers = (truth, estimate) => {
      const share = shareOf(4000, () => {
        const [low, high] = estimate(sample(100, draw)).ci95;
        return low <= truth && truth <= high;
      });
      assert.ok(share >= 0.93 && share <= 0.97, `${share}`);
    };
    assertCovers(mean, meanOf);
    assertCovers(iqm, interquartileMean);
  });

  test(`any of several equal policies is called worse at most about 5% of the time: ${name}`, () => {
    for (const [policies, seeds, trials] of [
      [2, 3, 2000],
      [2, 100, 5000],
      [10, 20, 1000],
      [50, 8, 200],
      [50, 100, 200],
    ]) {
      const share = shareOf(trials, () => {
        const ranked = rank(contenders(...Array.from({ length: policies }, () => sample(seeds, draw))));
        return standings(ranked).includes('worse');
      });
      const samplingError = Math.sqrt((0.05 * 0.95) / trials);
      assert.ok(share <= 0.05 + 3 * samplingError, `${share} with ${policies} policies on ${seeds} seeds`);
    }
  });
}

test('a nearly solved task gets an interval that leans towards its rare losses', () => {
  // Wilson's for 97 of 100.
  assert.deepEqual(
    meanOf(sample(100, (seed) => +(seed >= 3))).ci95.map((end) => end.toFixed(4)),
    ['0.9155', '0.9897'],
  );
  const share = shareOf(4000, () => {
    const [low, high] = meanOf(sample(100, () => +(uniform() < 0.95))).ci95;
    return low <= 0.95 && 0.95 <= high;
  });
  assert.ok(share >= 0.93 && share <= 0.975, `${share}`);
});

test('failures that make the lead go round in a circle leave no best', () => {
  const thirds = [
    [NaN, 10, 0],
    [0, NaN, 10],
    [10, 0, NaN],
  ];
  const ranked = rank(contenders(...thirds.map((scores) => sample(99, (seed) => scores[seed % 3]))));
  assert.match(verdictOf(ranked), /^there is no single best/);
});

test('the differences from the best hold together, though the best was picked by them', () => {
  const share = shareOf(500, () => {
    const truths = Array.from({ length: 10 }, (_, index) => index / 50);
    const ranked = rank(contenders(...truths.map((truth) => sample(40, () => truth + normal()))));
    const best = truths[standings(ranked).indexOf('best')];
    return ranked.every(
      ({ difference: d }, at) => !d || (d.ci95[0] <= truths[at] - best && truths[at] - best <= d.ci95[1]),
    );
  });
  assert.ok(share >= 0.95, `${share}`);
});

test('pairing finds a small lead under large differences between seeds', () => {
  const seeds = sample(100, () => 100 * normal());
  const ranked = rank(contenders(...[0, 1, 0].map((lead) => seeds.map((base) => base + lead + normal()))));
  assert.equal(verdictOf(ranked), 'p1 is the best, with 95% confidence.');
});

test('failing on the hard seeds wins nothing, and neither does a lucky handful', () => {
  const steady = sample(100, (seed) => seed + 1);
  const dodger = sample(100, (seed) => (seed < 40 ? NaN : seed));
  const lucky = sample(100, (seed) => (seed < 3 ? 1000 : NaN));
  const ranked = rank(
    contenders(
      dodger,
      lucky,
      steady,
      sample(100, () => NaN),
    ),
  );
  assert.deepEqual(standings(ranked), ['worse', 'unranked', 'best', 'unranked']);
  assert.deepEqual(ranked[0].difference, { mean: -1, ci95: [-1, -1], seeds: 60, differing: 60 });
});

test("the figures are SciPy's, far into the tail and for a million episodes", () => {
  const assertNear = (actual, expected) => assert.ok(Math.abs(actual / expected - 1) < 1e-4, `${actual}, ${expected}`);
  // trim_mean(values, 0.25)
  assert.equal(interquartileMean(Float64Array.of(100, 1, NaN, 2, 4, 8, 16, 32, 64, -50)).value, 12.4);
  // t.isf(tail, count - 1)
  for (const [count, tail, quantile] of [
    [2, 0.025, 12.7062],
    [10, 2e-5, 7.42411],
    [100, 2e-5, 4.30048],
    [30, 5e-8, 7.02555],
    [10000, 5e-8, 5.33064],
    [1000000, 2e-5, 4.1075],
  ]) {
    const mean = meanOf(sample(count, (index) => (index % 2 ? 1 : -1)));
    assertNear(mean.interval(tail)[1] * Math.sqrt(count - 1), quantile);
  }
});

test("the interquartile mean's interval stops at a return that several episodes share", () => {
  const capped = Float64Array.of(120, 260, 410, 480, 500, 500, 500, 500, 500, 500);
  const [low, high] = interquartileMean(capped).ci95;
  assert.equal(high, 500);
  assert.ok(low < 450, `${low}`);
  assert.equal(interquartileMean(capped.map((value) => -value)).ci95[0], -500);
  // Three returns say little about what a fourth may be.
  assert.ok(interquartileMean(Float64Array.of(1, 2, 3)).ci95[1] > 3);
});
