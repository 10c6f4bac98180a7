import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FAILED } from '../../dist/envs/group-state.js';
import { begin, finish, groupIn, open } from './support.js';

const COUNTER = 'py:counter.py:Counter';
const kinds = ({ state }) => state.faults.map((fault) => fault?.kind);

async function assertRecovers(group) {
  await group.reset([7, 8, 9]);
  for (const { observations } of await finish(group)) assert.deepEqual(observations, [0, 1, 2, 3]);
}

describe('a fault in a Python environment', { concurrency: 3 }, () => {
  test('an exception costs one slot, whose instance is replaced', async (t) => {
    const group = await begin(t, COUNTER, [0, 1, 2], { fault: 'raise', seed: 1, tells_resets: true });
    await group.step();
    assert.deepEqual([...group.state.ended], [0, FAILED, 0]);
    const { detail, ...fault } = group.state.faults[1];
    assert.deepEqual(fault, { kind: 'error', phase: 'step', message: 'ValueError: the reactor melted' });
    assert.match(detail, /counter\.py", line \d+, in explode/);
    assert.doesNotMatch(detail, /stepwell\/host/);
    await assertRecovers(group);
    assert.deepEqual(
      group.state.metrics.map(({ resets }) => resets),
      [2, 1, 2],
    );
  });

  test('each wrong result is refused, and spares the slot beside it', async (t) => {
    const wrong = [
      ['long', /observation to have shape \(1,\).* has shape \(2,\)/],
      ['text', /observation to be float32/],
      ['no reward', /reward to be one number, but it is None/],
      ['two rewards', /reward to be one number, but it is ndarray of shape \(2,\)/],
      ['old api', /step\(\) must return .* a tuple of 4.* old Gym/],
    ];
    const faults = Object.fromEntries(wrong.map(([fault], seed) => [seed, [fault, 0]]));
    const group = await begin(t, 'py:counter.py:Mixed', [...wrong.keys(), 99], { faults });
    await group.step();
    assert.deepEqual(kinds(group), [...wrong.map(() => 'error'), undefined]);
    wrong.forEach(([, message], slot) => assert.match(group.state.faults[slot].message, message));
  });

  test("a reset that takes no seed is named as the old Gym's, in a factory that returns a factory", async (t) => {
    const { state } = await begin(t, 'py:counter.py:old_thunk', [0]);
    assert.match(state.faults[0].message, /unexpected keyword argument 'seed'.* old Gym/);
  });

  test('loose types with one meaning are taken', async (t) => {
    const group = await begin(t, COUNTER, [0], { fault: 'loose' });
    assert.deepEqual(await finish(group), [{ observations: [0, 7, 2, 3], rewards: [0.5, 1, 1] }]);
  });

  for (const [fault, message, detail] of [
    ['abort', /killed by SIGABRT/, /last words[^]*in abort/],
    ['segfault', /killed by SIGSEGV/, /counter\.py/],
    ['exit', /exited with code 3/, /SystemExit/],
    ['sleep', /step did not return within 1 s/, /counter\.py", line \d+ in misbehave/],
    ['spin', /step did not return within 1 s/, /in spin/],
  ]) {
    test(`${fault} is blamed on its slot alone`, async (t) => {
      const args = { fault, seed: 1, at: 1, seconds: 600 };
      const timeoutsMs = { step: ['sleep', 'spin'].includes(fault) ? 1000 : 60_000 };
      const group = await begin(t, COUNTER, [0, 1, 2], args, { timeoutsMs });
      await group.step();
      await group.step();
      assert.deepEqual(kinds(group), ['bystander', 'fatal', 'bystander']);
      assert.equal(group.state.faults[1].phase, 'step');
      assert.match(group.state.faults[1].message, message);
      assert.match(group.state.faults[1].detail, detail);
      await assertRecovers(group);
    });
  }

  test('a hang in one reset fails the running episodes when they next step, even in a new host', async (t) => {
    const args = { fault: 'spin', seed: 5, at: -1 };
    const group = await begin(t, COUNTER, [0, 1, 2], args, { timeoutsMs: { reset: 1000 } });
    await group.reset([5], [1]);
    assert.deepEqual(kinds(group), [undefined, 'fatal', undefined]);
    assert.equal(group.state.faults[1].phase, 'reset');
    await group.reset([6], [1]);
    await group.step();
    assert.deepEqual(kinds(group), ['bystander', undefined, 'bystander']);
    assert.deepEqual(group.observation(1), [1]);
  });

  for (const [how, expected] of [
    ['raise', [undefined, 'error', undefined]],
    ['abort', ['bystander', 'fatal', 'bystander']],
  ]) {
    test(`${how} in making an instance is a fault of the start`, async (t) => {
      const group = await begin(t, 'py:counter.py:second_fails', [0, 1, 2], { how });
      assert.deepEqual(kinds(group), expected);
      assert.equal(group.state.faults[1].phase, 'start');
    });
  }

  test('a simulator that starts only once in a process is replaced with its host', async (t) => {
    const group = await begin(t, 'py:counter.py:Exclusive', [1], { fault: 'raise', seed: 1, tells_resets: true });
    await group.step();
    assert.deepEqual(kinds(group), ['error']);
    await group.reset([2]);
    assert.deepEqual((await finish(group))[0].observations, [0, 1, 2, 3]);
  });

  test("the deadline is one environment's, so honest slow steps complete", async (t) => {
    const args = { fault: 'sleep', seconds: 1 };
    const group = await begin(t, COUNTER, [0, 1, 2, 3], args, { timeoutsMs: { step: 3000 } });
    await group.step();
    assert.deepEqual([...group.agent.observation[0].data, ...group.state.ended], [1, 1, 1, 1, 0, 0, 0, 0]);
  });

  test('a host that is killed while idle is replaced', async (t) => {
    const group = await begin(t, 'py:counter.py:Settings', [0, 1]);
    await group.step([0]);
    process.kill(group.state.metrics[0].pid, 'SIGKILL');
    await group.step([1]);
    assert.match(group.state.faults[1].message, /killed by SIGKILL/);
    assert.equal(group.state.faults[1].kind, 'setback');
    await group.reset([2, 3]);
    assert.deepEqual(kinds(group), [undefined, undefined]);
  });

  test('closing settles a pending step, and a pending start', async (t) => {
    const group = await begin(t, COUNTER, [0], { fault: 'spin' });
    const second = groupIn(t, group.source);
    await Promise.all([group.step(), second.reset([0]), group.env.close(), second.env.close()]);
    assert.deepEqual([...kinds(group), ...kinds(second)], ['bystander', 'bystander']);
  });
});

describe('a program that keeps no cursor', { concurrency: 2 }, () => {
  for (const [fault, message] of [
    ['exit', /exited with code 7/],
    ['hang', /step did not return within 1 s/],
    ['noise', /broke the host protocol.*hello/],
    ['dtype', /observation must be int32 \[2\], but is float32 \[2\]/],
    ['missing', /no tensor named reward/],
  ]) {
    test(`${fault} makes suspects of all that it was stepping`, async (t) => {
      const timeoutsMs = { step: fault === 'hang' ? 1000 : 60_000 };
      const group = await begin(t, 'exec:./program.js', [0, 1, 2], { fault }, { timeoutsMs });
      await group.step([0, 2]);
      await group.step([1]);
      assert.deepEqual(kinds(group), ['fatal', 'bystander', 'fatal']);
      assert.match(group.state.faults[0].message, message);
    });
  }

  test('another version of the protocol is refused', async (t) => {
    await assert.rejects(open(t, 'exec:./program.js', { args: { fault: 'newer' } }), /protocol 1, but .* protocol 2/);
  });
});
