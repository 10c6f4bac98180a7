import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import { Simulation } from '../../dist/scheduler/simulation.js';
import { Line } from '../../dist/wire/line.js';
import { folder, until } from '../support/cli.js';

test('the first simulator plays episode 0, whichever thread connected first', async (t) => {
  const simulation = new Simulation({ simulation: { threads: 2 } });
  const server = createServer((socket) => simulation.attach(simulation.next(), socket, () => undefined));
  t.after(() => server.close());
  await once(server.listen(join(folder(), 'socket')), 'listening');
  const lines = [];
  for (let thread = 0; thread < 2; thread++) {
    lines.push(new Line(connect(server.address()), () => undefined));
    t.after(() => lines[thread].close());
    await once(server, 'connection');
  }
  for (const [served, line] of lines.toReversed().entries()) {
    line.tell({ type: 'hello' });
    await until(() => simulation.serving.length > served, 'the thread to serve');
  }
  const firstEpisodes = Array.from({ length: 3 }, () => simulation.endpointFor().blocks[0]);
  assert.deepEqual(firstEpisodes, [0, 100_000, 0]);
});
