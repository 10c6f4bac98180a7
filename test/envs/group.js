/** Drives one group of an environment by hand, as the rollout loop would. */
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { SlotList } from '../../dist/core/columns.js';
import { Cursor } from '../../dist/core/cursor.js';
import { GroupState } from '../../dist/envs/group-state.js';
import { openEnv } from '../../dist/envs/open.js';

const timeoutsMs = { start: 60_000, reset: 60_000, step: 60_000 };

export function open(env, request = {}, cursor = new Cursor()) {
  return openEnv({ env, args: {}, root: import.meta.dirname, confined: false, timeoutsMs, ...request }, cursor);
}

function listOf(slots) {
  const list = new SlotList(slots.length);
  for (const slot of slots) list.push(slot);
  return list;
}

/** `reset` and `step` return a promise only when the environment did. */
export function groupOf(source, slots = 1, { maxSteps, trial, ...isolation } = {}) {
  const state = new GroupState(source.agents, slots, maxSteps);
  const env = source.create(state, { freshInstance: false, ownProcess: false, ...isolation }, { trial });
  const all = Array.from({ length: slots }, (_, slot) => slot);
  return {
    state,
    env,
    agent: state.agents[0],
    reset(seeds, chosen = all) {
      chosen.forEach((slot, i) => {
        state.seed[slot] = seeds[i];
        state.ended[slot] = state.step[slot] = 0;
        state.faults[slot] = state.metrics[slot] = undefined;
      });
      return env.reset(listOf(chosen));
    },
    step(chosen = all) {
      const count = () => chosen.forEach((slot) => state.step[slot]++);
      const pending = env.step(listOf(chosen));
      return pending ? pending.then(count) : count();
    },
    observation(slot = 0, agent = 0, column = 0) {
      const { data, field } = state.agents[agent].observation[column];
      return [...data.subarray(slot * field.size, (slot + 1) * field.size)];
    },
  };
}

/** A temporary folder, with a space and an accent in its name, that holds `files` and goes when the test ends. */
export function folderOf(t, files) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'stepwell é ')));
  t.after(() => rmSync(root, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return root;
}

/** Opens a module whose default export is `factory`, so that a test can watch and steer its instances. */
export async function openFactory(t, factory, request, cursor) {
  globalThis.testFactory = factory;
  const source = await open('./fixtures/relay.js', request, cursor);
  t.after(() => source.close());
  return source;
}
