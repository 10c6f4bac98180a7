/** Episodes that do not end. */
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { summarize } from '../../dist/index.js';
import { EndingWatch } from '../../dist/scheduler/ending-watch.js';
import { startLearner } from '../streams/learner.js';
import { folder, start, until } from '../support/cli.js';
import { counter } from '../support/modules.js';

/** The episodes for which `held` is true are long, and crawl until the file `end` exists. */
const holding = (held) =>
  folder({
    'env.mjs': counter({
      top: "import { existsSync } from 'node:fs'; let free = false;",
      onStep: "if (!free && !(free = existsSync('end'))) block(2);",
      length: `${held} ? 30_000 : 3`,
    }),
  });
const JOB = 'run --env ./env.mjs --policy random --episodes 10 --threads 1 --num-envs 4 --out out';
const hinted = (command) => until(() => command.stderr.includes('--max-steps'), 'the hint');

describe('a job whose episodes do not end', { concurrency: true }, () => {
  test('says so, and after Ctrl-C gives the steps that it took, which resuming does not count again', async () => {
    const cwd = holding('true');
    const command = start(JOB, { cwd });
    await hinted(command);
    command.child.kill('SIGINT');
    const { stdout, stderr } = await command.done;
    const numberIn = (text, pattern) => Number(pattern.exec(text)[1].replaceAll(',', ''));
    const atHint = numberIn(stderr, /^No episode has ended in \d+ s and ([\d,]+) steps/m);
    const atEnd = numberIn(stdout, /^([\d,]+) steps in .*, all of them in shards that did not finish$/m);
    assert.ok(atHint > 0 && atEnd >= atHint, stdout);
    const { steps, unfinishedSteps } = await summarize(join(cwd, 'out'));
    assert.deepEqual([steps, unfinishedSteps], [atEnd, atEnd]);

    writeFileSync(join(cwd, 'end'), '');
    const resumed = JSON.parse((await start(`${JOB} --json`, { cwd }).done).stdout);
    assert.deepEqual([resumed.steps, resumed.unfinishedSteps], [300_000, undefined]);
  });

  test('says so once when only a few are left, and lets them finish', async () => {
    const cwd = holding('seed === 3 || seed === 9');
    const command = start(`${JOB} --json`, { cwd });
    await hinted(command);
    writeFileSync(join(cwd, 'end'), '');
    const { code, stdout, stderr } = await command.done;
    assert.equal(stderr.match(/No episode has ended in the last \d+ s, with 2 of 10 to go/g).length, 1);
    const { episodes, failed } = JSON.parse(stdout).policies[0];
    assert.deepEqual([code, episodes, failed], [0, 10, 0]);
  });

  test('says so to a Python program that waits for it on a server', async () => {
    const cwd = holding('true');
    const program = `import logging, sys, stepwell
logging.basicConfig(stream=sys.stdout)
with stepwell.Client(threads=1) as client:
    print(client.submit("./env.mjs", "random", episodes=2).wait()["status"])`;
    const learner = startLearner(['-c', program], {}, cwd);
    await learner.says(/No episode has ended.*max_steps/).finally(() => writeFileSync(join(cwd, 'end'), ''));
    await learner.says(/completed/);
  });
});

test('a wait without steps gets no hint, and episodes that are all long get one', () => {
  const hintsOf = (statusAt) => {
    const watch = new EndingWatch();
    const hints = new Set();
    for (let beat = 0; beat < 200; beat++) {
      const [done, steps] = statusAt(beat);
      watch.sweep({ episodes: { done, total: 1000 }, steps });
      if (watch.hint) hints.add(watch.hint.split('.')[0]);
    }
    return [...hints];
  };
  assert.deepEqual(
    hintsOf((beat) => [0, Math.min(beat, 3)]),
    [],
  );
  assert.deepEqual(
    hintsOf((beat) => [beat, beat]),
    [],
  );
  assert.deepEqual(
    hintsOf((beat) => [Math.floor(beat / 30), beat]),
    ['No episode has ended in 4 s and 8 steps'],
  );
});
