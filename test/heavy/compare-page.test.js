/** The report's comparison and tournament, in Chromium. */
import assert from 'node:assert/strict';
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { run } from '../../dist/index.js';
import { rockPaperScissors } from '../compare/games.js';
import { stepwell } from '../support/cli.js';
import { launchBrowser, openTab } from './page/browser.js';

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

const cwd = rockPaperScissors();
const file = (name) => join(cwd, `${name}.onnx`);
const rowsOf = (section) =>
  section
    .locator('.table tbody tr')
    .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

async function reportOf(name, job) {
  await run({ env: './rps.mjs', episodes: 20, ...job }, { envs: cwd, out: join(cwd, name), threads: 1 });
  await stepwell(['report', name], { cwd });
  return openTab(browser, pathToFileURL(join(cwd, name, 'report.html')).href);
}

test('checkpoints are ranked, and plotted in natural order, negative scores too', async () => {
  for (const [move, step] of Object.entries({ scissors: 9, rock: 10, paper: 100 }))
    copyFileSync(file(move), file(`step-${step}`));
  const { page, faults } = await reportOf('sweep', { policy: file('step-*'), opponents: { right: file('rock') } });
  const section = page.getByRole('region', { name: 'Comparison' });
  assert.match(await section.textContent(), /step-100 is the best, with 95% confidence/);
  assert.deepEqual((await rowsOf(section))[0], ['step-9', '-1', '-1', '-1 to -1', '-2', '-2 to -2', 'worse']);
  const plot = section.getByRole('figure', { name: 'Score by checkpoint' });
  const { width } = await plot.locator('.u-over').boundingBox();
  for (const [index, legend] of ['step-9 -1', 'step-10 0', 'step-100 1'].entries()) {
    await plot.locator('.u-over').hover({ position: { x: (width * (index + 0.5)) / 3, y: 50 } });
    assert.equal((await plot.locator('.u-value').allTextContents()).slice(0, 2).join(' '), legend);
  }
  assert.deepEqual(faults, []);
});

test('a tournament shows its win matrix', async () => {
  const { page, faults } = await reportOf('games', {
    policy: ['rock', 'paper', 'scissors'].map(file),
    tournament: true,
  });
  assert.deepEqual((await rowsOf(page.getByRole('region', { name: 'Win matrix' })))[1], [
    'paper',
    '40-0-0',
    '',
    '0-0-40',
  ]);
  assert.deepEqual(faults, []);
});
