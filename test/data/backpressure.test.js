/** Episodes that end faster than they are written must wait, or memory grows with the job. */
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { emptyBlock } from '../../dist/core/episodes.js';
import { openCallers } from '../../dist/envs/callers/source.js';
import { fixedPlan } from '../../dist/rollout/plan.js';
import { Recording } from '../../dist/rollout/recording.js';
import { encodeEpisodes } from '../../dist/runs/episode-file.js';
import { Dispatch } from '../../dist/scheduler/dispatch.js';
import { Registry } from '../../dist/scheduler/registry.js';
import { ShardPlanner } from '../../dist/scheduler/shards.js';

const policy = { name: 'random', hash: 'random' };

test('a scheduler whose disk is behind hands out no more shards until it has caught up', async () => {
  let catchUp;
  const written = new Promise((resolve) => (catchUp = resolve));
  const planner = new ShardPlanner([{ policy, first: 0, count: 1000 }], 10);
  const job = { key: 'key', settings: { priority: 0 }, policies: [policy], planner, givenUp: new Map() };
  const workers = new Registry();
  workers.hear('worker', 1);
  const context = { queue: { add: async () => undefined }, workers, servers: new Registry(), totals: {} };
  const dispatch = new Dispatch({ ...job, commit: () => written }, context);
  dispatch.fill();
  const commits = [];
  for (let task; (task = dispatch.waiting[0]);) {
    commits.push(dispatch.commit(dispatch.claim(task.id, 'worker').id, encodeEpisodes(emptyBlock(task))));
  }
  assert.equal(commits.length, 4);
  catchUp();
  await Promise.all(commits);
  assert.equal(dispatch.waiting.length, 1);
});

test('a recording holds up its loop for many unwritten episodes, however few their rows', async () => {
  const space = { type: 'discrete', n: 2 };
  const source = openCallers({ agents: { a: { observationSpace: space, actionSpace: space } } });
  const recording = new Recording({ source, settings: {}, plan: fixedPlan(1, 1, 1), deliver: async () => undefined });
  const shard = { id: 'task', ticket: 0, reruns: 0, policy, first: 0, count: 20_000 };
  const open = { shard, block: emptyBlock(shard) };
  const held = [];
  await recording.record(shard, async () => {
    for (let episode = 0; episode < shard.count; episode++) {
      recording.keep(open, episode, []);
      held.push(recording.ready() !== undefined);
    }
    return open.block;
  });
  assert.equal(held.indexOf(true), 4096);
  assert.equal(recording.ready(), undefined);
});
