/** Makes docs/images/page.png from a real run of an environment that stalls now and then, and slows down halfway. */
import { hostname } from 'node:os';
import { join } from 'node:path';
import { renderPage } from '../dist/analysis/page.js';
import { readReport } from '../dist/analysis/report.js';
import { launchBrowser } from '../test/heavy/page/browser.js';
import { CARTPOLE_POLICY, folder, ROOT, runJob } from '../test/support/cli.js';

const BALANCE = `
const asleep = new Int32Array(new SharedArrayBuffer(4));
const busy = (ms) => {
  const startMs = performance.now();
  if (ms > 10) Atomics.wait(asleep, 0, 0, ms);
  while (performance.now() < startMs + ms);
  return performance.now() - startMs;
};
let steps = 0;
export default () => {
  let angle, spin, gust;
  return {
    observationSpace: { type: 'box', shape: [4], dtype: 'float32' },
    actionSpace: { type: 'discrete', n: 2 },
    reset({ seed }) {
      [angle, spin, gust] = [0, 0, seed + 1];
      return { observation: [0, 0, angle, spin] };
    },
    step(action) {
      gust = (gust * 48271) % 2147483647;
      angle += 0.02 * spin;
      spin += 0.3 * angle + (action ? -0.29 : 0.29) + ((gust % 1000) / 1000 - 0.5);
      const renderMs = ++steps % 3100 === 0 ? 90 + (gust % 80) : steps > 13000 ? 0.5 : 0.1;
      const info = { timings_ms: { physics: busy(0.05), render: busy(renderMs) } };
      return { observation: [0, 0, angle, spin], reward: 1, terminated: Math.abs(angle) > 0.1, truncated: false, info };
    },
  };
};`;

const job = '--env ./balance.js --episodes 200 --max-steps 150 --threads 1 --num-envs 64'.split(' ');
const policies = ['--policy', CARTPOLE_POLICY, '--policy', 'random'];
const { out } = await runJob([...job, ...policies], { cwd: folder({ 'balance.js': BALANCE }) });
// A worker's id starts with its machine's name, which has no place in the docs.
const report = JSON.parse(JSON.stringify(await readReport(out)).replaceAll(`"${hostname()}-`, '"host-'));

const browser = await launchBrowser();
const page = await browser.newPage({ viewport: { width: 1280, height: 600 } });
await page.setContent((await renderPage(report)).html);
const { y, height } = await page.getByRole('region', { name: 'Slow steps' }).boundingBox();
const clip = { x: 0, y: 0, width: 1280, height: y + height + 9 };
await page.screenshot({ path: join(ROOT, 'docs/images/page.png'), fullPage: true, clip });
await browser.close();
