import assert from 'node:assert/strict';
import { readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { exportRun, InputError } from '../../dist/index.js';
import { assertRefused, folder, stepwell } from '../support/cli.js';
import { read, record } from './support.js';

async function exportAll(out) {
  const [steps, table, csv] = ['my steps.parquet', 'episodes.parquet', 'épisodes.CSV'].map((name) =>
    join(folder(), 'new', name),
  );
  const { code, stderr } = await stepwell(['export', out, '--trajectories', steps, '--episodes', csv]);
  assert.deepEqual([code, stderr], [0, '']);
  await exportRun(out, { episodes: table });
  return { ...(await read('exported', [out, steps, table, csv])), bytes: readFileSync(csv) };
}

function editManifest(out, edit) {
  const manifest = JSON.parse(readFileSync(join(out, 'run.json'), 'utf8'));
  edit(manifest);
  writeFileSync(join(out, 'run.json'), JSON.stringify(manifest));
}

test('Parquet holds what was recorded, and CSV keeps text as text', async () => {
  const { out, episodes } = await record({ env: './kinds.mjs', episodes: 4, numEnvs: 1 }, { code: 1 });
  editManifest(out, ({ policies }) => (policies[0].name = '=HYPERLINK("x")'));
  const { steps, episodes: table, csv, bytes } = await exportAll(out);
  assert.equal(steps, 6);
  const { metrics, ...plain } = episodes[1];
  const rest = { phase: null, step: null, 'metrics.coins, gold': metrics['coins, gold'] };
  assert.deepEqual(table[1], { ...plain, policy: '=HYPERLINK("x")', ...rest });
  assert.deepEqual([table[2].return, table[2].phase, table[2].error], [null, 'step', episodes[2].error]);
  assert.deepEqual(csv[1], {
    ...{ policy: `'=HYPERLINK("x")`, episode: '1', seed: '1', status: 'ok', return: '-0.2', length: '2' },
    ...{ terminated: 'true', truncated: 'false', error: '', phase: '', step: '', 'metrics.coins, gold': '-2.5' },
  });
  assert.equal(csv[2].error, episodes[2].error);
  assert.deepEqual([...bytes.subarray(0, 3)], [0xef, 0xbb, 0xbf]);
});

test('agents are exported, and what cannot be is refused and leaves no file', async () => {
  const { out } = await record({ env: './relay.mjs', episodes: 10, opponents: { pilot: 'random' } });
  const { csv, bytes } = await exportAll(out);
  assert.deepEqual([csv[9]['agents.scout.length'], csv[9]['agents.pilot.return']], ['2', '114']);
  assert.deepEqual([csv[9]['agents.scout.opponent'], csv[9]['agents.pilot.opponent']], [undefined, 'random']);
  assert.equal(bytes.toString('latin1', 0, 7), 'policy,');

  const to = folder();
  const trajectories = join(to, 'steps.parquet');
  const refuses = (dir, options, pattern) =>
    assert.rejects(exportRun(dir, options), (error) => error instanceof InputError && pattern.test(error.message));
  assertRefused(await stepwell(['export', out]), /--episodes FILE.csv/);
  await refuses(out, { trajectories: join(to, 'steps.csv') }, /ends in \.parquet/);
  await refuses(out, { episodes: trajectories, trajectories }, /a file of its own/);
  await refuses(to, { trajectories }, /not a run folder/);
  await refuses(out, { episodes: join(out, 'run.json', 'episodes.csv') }, /could not be written/);
  await assert.rejects(exportRun(out, { trajectories, signal: AbortSignal.abort() }), /was stopped/);

  const last = readdirSync(join(out, 'trajectories')).at(-1);
  truncateSync(join(out, 'trajectories', last), 3000);
  await refuses(out, { trajectories }, /is damaged/);
  const messages = await read('refusals', [
    [out, null],
    [out, 'rnadom'],
    [to, null],
  ]);
  assert.match(messages.join('\n'), /is damaged.*\n.*no policy named 'rnadom'.*random\.\n.*not a run folder/);
  editManifest(out, ({ settings }) => (settings.record = false));
  await refuses(out, { trajectories }, /with --record/);
  assert.deepEqual(readdirSync(to), []);
});
