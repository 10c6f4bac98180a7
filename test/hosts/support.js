import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { ForkServers } from '../../dist/envs/hosts/fork-servers.js';
import { openHost } from '../../dist/envs/hosts/open.js';
import { createScratch } from '../../dist/processes/reaper.js';
import { groupOf } from '../envs/group.js';

assert.ok(process.env.STEPWELL_PYTHON, 'Set STEPWELL_PYTHON to what scripts/python-env.sh prints.');

export const FIXTURES = join(import.meta.dirname, 'fixtures');
export const EXAMPLES = join(import.meta.dirname, '../../examples');

/** Fork servers that end when the hook given to `atEnd` is called. */
export function forkServers(atEnd, onOutput, limits) {
  const scratch = createScratch();
  const servers = new ForkServers(scratch.dir, onOutput, limits);
  atEnd(() => servers.close().then(() => scratch.close()));
  return servers;
}

const shared = forkServers(after);

/** Opens an environment until the end of test `t`. With `servers: null`, its hosts are started afresh. */
export async function open(t, env, { timeoutsMs, servers = shared, ...request } = {}) {
  const place = { env, root: FIXTURES, confined: false, ...request };
  const source = await openHost({
    args: {},
    timeoutsMs: { start: 60_000, reset: 60_000, step: 60_000, ...timeoutsMs },
    forkServer: servers?.prepare(place),
    ...place,
  });
  t.after(() => source.close());
  return source;
}

export function groupIn(t, source, slots, options) {
  const group = groupOf(source, slots, options);
  t.after(() => group.env.close());
  return group;
}

/** A group with one slot for each seed, already reset. */
export async function begin(t, env, seeds, args = {}, { maxSteps, freshInstance, ...request } = {}) {
  const source = await open(t, env, { args, ...request });
  const group = groupIn(t, source, seeds.length, { maxSteps, freshInstance: freshInstance ?? false });
  await group.reset(seeds);
  return { source, ...group };
}

/** Steps until every slot has ended, and gives each slot's observations and rewards. */
export async function finish(group) {
  const slots = Array.from(group.state.ended, (_, slot) => slot);
  const played = slots.map((slot) => ({ observations: group.observation(slot), rewards: [] }));
  for (let running = slots; running.length > 0; running = running.filter((slot) => !group.state.ended[slot])) {
    await group.step(running);
    for (const slot of running) {
      assert.equal(group.state.faults[slot], undefined);
      played[slot].observations.push(...group.observation(slot));
      played[slot].rewards.push(group.agent.reward[slot]);
    }
  }
  return played;
}

export function folderFor(t) {
  const folder = mkdtempSync(join(tmpdir(), 'stepwell hôte-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Runs `work` with these variables set. Only its synchronous part sees them, so tests beside it are unaffected. */
export function withVariables(variables, work) {
  const { env } = process;
  process.env = { ...env, ...variables };
  try {
    return work();
  } finally {
    process.env = env;
  }
}
