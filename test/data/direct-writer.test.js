import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, constants, openSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { DirectWriter } from '../../dist/runs/direct-writer.js';
import { folder } from '../support/cli.js';

test('a file holds exactly its pieces, with and without direct writes', async (t) => {
  const dir = folder();
  const writer = new DirectWriter();
  const writeFiles = async () => {
    for (const length of [10_000, 4096, 1]) {
      const pieces = [randomBytes(length - 1), randomBytes(1)];
      await writer.write(join(dir, 'file'), pieces);
      assert.deepEqual(readFileSync(join(dir, 'file')), Buffer.concat(pieces));
    }
  };
  await writeFiles();

  // Linux refuses to open a named pipe for direct writes, as it does the files of some file systems.
  execFileSync('mkfifo', [join(dir, 'pipe')]);
  const pipe = openSync(join(dir, 'pipe'), constants.O_RDWR | constants.O_NONBLOCK);
  t.after(() => closeSync(pipe));
  await writer.write(join(dir, 'pipe'), [Buffer.from('some'), Buffer.from(' rows')]);
  const received = Buffer.alloc(8192);
  assert.equal(received.toString('utf8', 0, readSync(pipe, received)), 'some rows');

  await writeFiles();
  await assert.rejects(writer.write(join(dir, 'missing', 'file'), [randomBytes(1)]), { code: 'ENOENT' });
});
