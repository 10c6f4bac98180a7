/** The page in Chromium: as the report of real runs, and live on a real scheduler. */
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { renderPage } from '../../dist/analysis/page.js';
import { readReport } from '../../dist/analysis/report.js';
import { openStream } from '../../dist/index.js';
import { serve, TOKEN } from '../report/serve.js';
import { CARTPOLE_POLICY, folder, runJob, stepwell, until } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { launchBrowser, openTab } from './page/browser.js';

/** It has no slash, so that it can name a file. */
const TAG = '<img src=x onerror=alert(1)>';
const MARKUP = `</script><!--${TAG}`;

let browser;
before(async () => (browser = await launchBrowser()));
after(() => browser.close());

const section = (page, name) => page.getByRole('region', { name, exact: true });
const chart = (page, name) => page.getByRole('figure', { name });
const cells = (scope) =>
  scope
    .locator('.table tbody tr')
    .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

/** How many of a chart's pixels have exactly this colour. */
const pixels = (figure, hex) =>
  figure.locator('canvas').evaluate((canvas, hex) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
    let count = 0;
    for (let at = 0; at < data.length; at += 4)
      count += wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 3);
    return count;
  }, hex);

/** The time that a chart's legend gives with the pointer at its left edge. */
async function firstSeconds(figure) {
  await figure.locator('.u-over').hover({ position: { x: 1, y: 100 } });
  return parseFloat(await figure.locator('.u-value').first().textContent());
}

async function dragOverRightHalf(figure) {
  const area = figure.locator('.u-over');
  const { width } = await area.boundingBox();
  await area.dragTo(area, { sourcePosition: { x: width / 2, y: 100 }, targetPosition: { x: width - 5, y: 100 } });
}

async function assertClean({ page, faults }) {
  assert.deepEqual(faults, []);
  assert.equal(await page.locator('img').count(), 0);
  assert.doesNotMatch(await page.locator('#page').innerText(), /\bNaN\b|undefined|Infinity|\[object|\bnull\b/);
  await page.close();
}

async function reportOf(files, args, code = 0) {
  const { out } = await runJob([...args, '--threads', '1'], { cwd: folder(files), code });

  const report = await readReport(out, { jaeger: 'http://127.0.0.1:1' });
  const file = join(folder(), 'report.html');
  writeFileSync(file, (await renderPage(report)).html);
  return { ...report, url: pathToFileURL(file).href };
}

test('a report gives the success rate, and the count of a metric that only some episodes have', async () => {
  const env = counter().replace('reward: 1,', 'reward: 1, info: seed % 5 ? {} : { success: true, prize: seed },');
  const run = await reportOf({ 'env.js': env }, ['--env', './env.js', '--policy', 'random', '--episodes', '10']);
  const tab = await openTab(browser, run.url);
  const [row] = await cells(section(tab.page, 'Results'));
  assert.deepEqual(row.slice(-3), ['0.2', '0.056682 to 0.50984', '2.5 (2 of 10)']);
  await assertClean(tab);
});

describe('the report of a run with a stall, a jump, a failure and markup in every name', () => {
  const env = counter({
    top: 'let steps = 0;',
    length: '10 + 10 * (seed % 2)',
    onStep: `
      if (seed === 19) throw new Error(${JSON.stringify(MARKUP)});
      block(seed === 3 && step === 7 ? 300 : ++steps > 300 ? 5 : 0);`,
  }).replace('reward: 1,', `reward: 1, info: { ${JSON.stringify(MARKUP)}: 7 },`);
  let run;
  before(async () => {
    const files = { [`${TAG}.js`]: env, [`${TAG}.onnx`]: readFileSync(CARTPOLE_POLICY) };
    const policies = ['--policy', `${TAG}.onnx`, '--policy', 'random'];
    run = await reportOf(files, ['--env', `./${TAG}.js`, ...policies, '--episodes', '20', '--num-envs', '1'], 1);
  });

  test('gives the answer, the results and the stages, with all text as text and nothing loaded', async () => {
    const tab = await openTab(browser, run.url);
    const { page } = tab;
    assert.equal(await page.locator('h1').innerText(), `./${TAG}.js failed`);
    const answer = await page.locator('section').first().innerText();
    assert.match(answer, /^2 of 40 episodes failed\.\s+env\.step limits throughput/);
    for (const { text } of run.explanation.changes) assert.ok(answer.includes(text), answer);

    const results = section(page, 'Results');
    const figures = ['20', '1', '14.737', '12.264 to 17.209', '10', '', '20', '14.737', '7'];
    assert.deepEqual(await cells(results), [
      [TAG, ...figures],
      ['random', ...figures],
    ]);
    assert.equal(await results.locator('th').last().textContent(), MARKUP);
    assert.ok((await results.locator('pre').first().textContent()).includes(MARKUP));
    assert.equal((await cells(section(page, 'Time by stage')))[0][0], 'env.step');
    assert.match(await section(page, 'Batch sizes').innerText(), /mean 1, median 1, max 1/);

    const returns = chart(page, 'Distribution of returns');
    await returns.locator('.u-over').hover({ position: { x: 3, y: 50 } });
    assert.deepEqual(await returns.locator('.u-value').allTextContents(), ['10', '52.6%', '52.6%']);
    await results.getByRole('checkbox', { name: 'random' }).uncheck();
    await returns.getByText('random').waitFor({ state: 'detached' });
    assert.deepEqual(await returns.locator('.u-label').allTextContents(), ['return', `…${TAG.slice(-16)}`]);
    assert.deepEqual(tab.requests, [run.url]);
    await assertClean(tab);
  });

  test('is held to its policy by the browser', async () => {
    const { page } = await openTab(browser, run.url);
    await assert.rejects(
      page.evaluate(() => fetch('data:,')),
      /Failed to fetch/,
    );
    await assert.rejects(
      page.evaluate(() => (document.body.innerHTML = '<b>')),
      /TrustedHTML/,
    );
    await page.close();
  });

  test("shows a slow step's waterfall, and links to its trace", async () => {
    const tab = await openTab(browser, run.url);
    const slow = section(tab.page, 'Slow steps');
    const { slowest } = run.explanation;
    const stalled = slowest.findLastIndex(
      ({ episode, step, stage }) => episode === 3 && step === 7 && stage === 'env.step',
    );
    await slow.locator('tbody tr').nth(stalled).click();
    await slow.getByText('Episode 3, step 7').waitFor();
    assert.equal(
      await slow.getByRole('link').getAttribute('href'),
      `http://127.0.0.1:1/trace/${slowest[stalled].traceId}`,
    );
    const blamed = slow.locator('.blamed');
    assert.match(await blamed.innerText(), /^env\.step\s/);
    const [bar, track] = await Promise.all(['.bar', '.track'].map((part) => blamed.locator(part).boundingBox()));
    const { ms, trace } = slowest[stalled];
    assert.ok(Math.abs(bar.width / track.width - ms / trace.endMs) < 0.02);
    await assertClean(tab);
  });

  test('marks the change in light and dark, zooms both charts at once, and fits a narrow window', async () => {
    const tab = await openTab(browser, run.url);
    const { page } = tab;
    const [throughput, stages] = [chart(page, 'Throughput'), chart(page, 'stage times')];
    assert.ok(run.explanation.changes.some(({ stage, kind }) => stage === 'env.step' && kind === 'jump'));
    for (const colorScheme of ['light', 'dark']) {
      await page.emulateMedia({ colorScheme });
      const mark = await page.evaluate(() => getComputedStyle(document.body).getPropertyValue('--bad'));
      for (const figure of [throughput, stages]) await until(async () => (await pixels(figure, mark)) > 100, 'a mark');
    }

    await dragOverRightHalf(throughput);
    assert.ok((await firstSeconds(stages)) > 0.4 * run.explanation.seconds);
    await stages.locator('.u-over').dblclick();
    assert.ok((await firstSeconds(throughput)) < 0.1 * run.explanation.seconds);

    await page.getByRole('combobox').selectOption('worker.memoryBytes');
    await chart(page, 'worker.memoryBytes').locator('canvas').waitFor();
    await page.setViewportSize({ width: 420, height: 800 });
    await until(async () => (await throughput.locator('canvas').boundingBox()).width < 420, 'the chart to shrink');
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 420);
    await assertClean(tab);
  });
});

const BARE_RUNS = {
  'one short episode': ['--env CartPole-v1 --episodes 1', 0, /no forward pass/],
  '--trace off': ['--env CartPole-v1 --episodes 5 --trace off', 0, /Nothing is timed under --trace off/],
  'only failures': ['--env ./env.js --episodes 2', 1, /2 of 2 episodes failed[^]*no luck[^]*Every episode failed/],
};
for (const [name, [args, code, expected]] of Object.entries(BARE_RUNS)) {
  test(`the report of a run with ${name} says what is missing`, async () => {
    const files = { 'env.js': counter({ onStep: "throw new Error('no luck');" }) };
    const tab = await openTab(browser, (await reportOf(files, `${args} --policy random`.split(' '), code)).url);
    assert.match(await tab.page.locator('main').innerText(), expected);
    await assertClean(tab);
  });
}

describe('the live page', () => {
  const cwd = folder({ 'env.js': counter({ onStep: 'block(1);' }) });
  let scheduler;
  before(async () => (scheduler = await serve(cwd)));
  after(() => scheduler.stop());
  const command = (args) => stepwell(`${args} --scheduler ${scheduler.url}`, { env: scheduler.env });

  test('asks for the token, refuses a wrong one, and keeps the right one for the tab', async () => {
    const { page } = await openTab(browser, `${scheduler.url}/?token=${encodeURIComponent(TOKEN)}`);
    const field = page.getByLabel("The cluster's token");
    for (const wrong of ['wrong', 'jeton erroné ✗']) {
      await field.fill(wrong);
      await field.press('Enter');
      await until(
        async () => (await page.getByRole('alert').isVisible()) && (await field.inputValue()) === '',
        'a refusal',
      );
    }
    await field.fill(` ${TOKEN} `);
    await field.press('Enter');
    await page.getByText('No jobs yet').waitFor();
    await page.reload();
    await page.getByRole('list', { name: 'Workers' }).getByText('1 thread').waitFor();
    assert.deepEqual(await page.context().cookies(), []);
    await page.close();
  });

  test('follows a job from before its start to its end', async () => {
    const tab = await openTab(browser, `${scheduler.url}/#token=${TOKEN}`);
    const { page } = tab;
    await page.getByText('No jobs yet').waitFor();
    assert.equal(page.url(), `${scheduler.url}/`);

    const id = (await command('submit --detach --env ./env.js --policy random --episodes 1000000')).stdout.trim();
    await page.locator('h1').getByText('running').waitFor();
    const throughput = chart(page, 'Throughput');
    await dragOverRightHalf(throughput);
    const zoomedSeconds = await firstSeconds(throughput);
    const stages = await section(page, 'Time by stage').innerText();
    await until(async () => (await section(page, 'Time by stage').innerText()) !== stages, 'new figures');
    assert.ok((await firstSeconds(throughput)) > 0.8 * zoomedSeconds, 'An update keeps the zoom.');

    await until(async () => (await cells(section(page, 'Results')))[0][3] === '5', 'a mean return');
    await command(`cancel ${id}`);
    const { policies } = JSON.parse((await command(`watch ${id} --json`)).stdout);
    await page.locator('h1').getByText('cancelled').waitFor();
    const episodes = policies[0].episodes.toLocaleString('en');
    await until(async () => (await cells(section(page, 'Results')))[0][1] === episodes, 'the final count');
    assert.deepEqual(tab.faults, []);
    assert.deepEqual(
      tab.requests.slice(1).filter((url) => !url.startsWith(`${scheduler.url}/v1/`) || url.includes('token')),
      [],
    );

    await page.close();
  });

  test("shows a training stream's steps and stages, and no results", async () => {
    const job = { env: 'CartPole-v1', policy: CARTPOLE_POLICY, envs: 4, steps: 50 };
    const stream = await openStream(job, { scheduler: scheduler.url, token: TOKEN });
    const tab = await openTab(browser, `${scheduler.url}/#token=${TOKEN}`);
    await until(async () => (await stream.next()) && section(tab.page, 'Time by stage').isVisible(), 'timings');
    await stream.close();
    const figures = /steps\s+[1-9][^]*fragment\s+4 × 50/;
    await until(async () => figures.test(await tab.page.locator('header').innerText()), 'the steps to be counted');
    assert.equal(await section(tab.page, 'Results').count(), 0);
    await assertClean(tab);
  });

  test('says when a job was rejected or does not exist, and keeps its figures when the scheduler is gone', async () => {
    const unfit = {
      id: 'unfit',
      settings: { env: MARKUP, episodes: 1 },
      policies: [{ name: 'random', hash: 'random' }],
    };
    const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };
    await fetch(`${scheduler.url}/v1/jobs`, { method: 'POST', headers, body: JSON.stringify(unfit) });
    const { page } = await openTab(browser, `${scheduler.url}/#job=unfit&token=${TOKEN}`);
    await page.locator('h1').getByText('rejected').waitFor();
    assert.ok((await page.locator('pre').textContent()).includes(MARKUP));
    await page.evaluate(() => (location.hash = 'job=job-0'));
    await page.getByRole('alert').getByText('no job job-0').waitFor();
    await page.getByRole('link', { name: './env.js' }).click();
    await section(page, 'Results').waitFor();
    await scheduler.stop();
    await page.getByRole('alert').getByText('does not answer').waitFor();
    assert.ok(await section(page, 'Results').isVisible());
  });
});
