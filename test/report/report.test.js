/** The report and the page's routes, as far as they can be checked without a browser. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, test } from 'node:test';
import { assertRefused, folder, runJob, stepwell } from '../support/cli.js';
import { counter } from '../support/modules.js';
import { serve, TOKEN } from './serve.js';

const MARKUP = '</script><!--<script>$&';
const JOB = ['--env', './env.js', '--policy', 'random', '--episodes', '30', '--env-arg', `label=${MARKUP}`];
const cwd = folder({ 'env.js': counter({ length: '1 + (seed % 3)' }) });
const dataOf = (html) => JSON.parse(/<script id="report" type="application\/json">([^<]*)<\/script>/.exec(html)[1]);

let run;
before(async () => (run = await runJob([...JOB, '--threads', '1'], { cwd })));

test("a report holds the run's results and explanation, and not its path", async () => {
  const file = join(run.out, 'report.html');
  const jaeger = ['--jaeger', 'http://127.0.0.1:1'];
  const [report, explained] = await Promise.all([
    stepwell(['report', run.out, ...jaeger]),
    stepwell(['explain', run.out, '--json', ...jaeger]),
  ]);
  assert.equal(report.stdout, `${file}\n`, report.stderr);
  const html = readFileSync(file, 'utf8');
  const { results, explanation } = dataOf(html);
  assert.deepEqual(results.policies, run.summary.policies);
  assert.deepEqual(results.returns, {
    edges: [1, 2, 3, 4],
    exact: true,
    policies: { random: { min: 1, max: 3, counts: [10, 10, 10] } },
  });
  assert.deepEqual(explanation, JSON.parse(explained.stdout));
  assert.equal(results.settings.envArgs.label, MARKUP);
  assert.ok(!html.includes(run.out));
  assert.match(html, /Content-Security-Policy" content="default-src 'none';.* connect-src 'none';/);
});

test('--out may name a new folder, and bad input is refused', async () => {
  const [made, notRun, notHtml, unwritable] = await Promise.all([
    stepwell(['report', run.out, '--out', 'mes résultats/run 1.html']),
    stepwell(['report', cwd]),
    stepwell(['report', run.out, '--out', join(run.out, 'run.json')]),
    stepwell(['report', run.out, '--out', join(run.out, 'run.json/report.html')]),
  ]);
  assert.equal(dataOf(readFileSync(join(made.cwd, 'mes résultats/run 1.html'), 'utf8')).results.id, run.summary.id);
  assertRefused(notRun, /is not a run folder/);
  assertRefused(notHtml, /name ends in \.html/);
  assertRefused(unwritable, /cannot be written .* Choose another file/);
});

test('the shell needs no token and holds no data, and the data takes the token from its header only', async (t) => {
  const { url, env, stop } = await serve(cwd);
  t.after(stop);
  const { summary } = await runJob(JOB, { verb: ['submit', '--scheduler', url], env });

  const shell = await fetch(url);
  assert.match(shell.headers.get('content-security-policy'), /^default-src 'none';.* frame-ancestors 'none'$/);
  assert.doesNotMatch(shell.headers.get('content-security-policy'), /unsafe/);
  assert.equal(dataOf(await shell.text()), null);

  const results = `${url}/v1/jobs/${summary.id}/results`;
  const headers = { authorization: `Bearer ${TOKEN}` };
  assert.equal((await fetch(results)).status, 401);
  assert.equal((await fetch(`${results}?token=${encodeURIComponent(TOKEN)}`)).status, 401);
  assert.equal((await fetch(results, { headers: { cookie: `token=${TOKEN}` } })).status, 401);
  assert.deepEqual((await (await fetch(results, { headers })).json()).returns.policies.random.counts, [10, 10, 10]);
  assert.equal((await fetch(`${url}/v1/jobs/job-0/results`, { headers })).status, 404);
});
