import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { runJob, until } from '../support/cli.js';
import { FIXTURES, folderFor, forkServers, groupIn, open, withVariables } from './support.js';

const ENV = 'py:mine.py:Mine';

/** Each import adds a line to `.imports`. An episode is one step, whose metrics say where it ran and give `value()`. */
function code(top = 'value = lambda: 1') {
  return `import os, random, sys, time
import gymnasium as gym, numpy as np
with open(".imports", "a") as file:
    file.write(os.readlink("/proc/self") + "\\n")
${top}
class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None):
        return 0, {}
    def step(self, action):
        return 0, 0, True, False, {"parent": os.getppid(), "value": value()}
`;
}

function project(t, top, { files = {}, limits, onOutput = () => {} } = {}) {
  // Registered first, so that the servers end before their folder goes.
  const servers = forkServers((hook) => t.after(hook), onOutput, limits);
  const root = folderFor(t);
  const write = (name, text) => writeFileSync(join(root, name), text);
  mkdirSync(join(root, 'assets'));
  for (const [name, text] of Object.entries({ 'mine.py': code(top), ...files })) write(name, text);
  const imports = join(root, '.imports');
  const importers = () =>
    existsSync(imports) ? readFileSync(imports, 'utf8').split('\n').slice(0, -1).map(Number) : [];
  const start = (request) => open(t, ENV, { root, servers, ...request });
  const job = async (hosts = 1) => {
    const source = await start();
    const groups = Array.from({ length: hosts }, () => groupIn(t, source));
    const results = await Promise.all(groups.map(play));
    await Promise.all(groups.map(({ env }) => env.close()));
    return results;
  };
  return { root, servers, write, importers, start, job };
}

async function play(group) {
  await group.reset([0]);
  await group.step();
  assert.equal(group.state.faults[0], undefined);
  return { pid: group.env.pid, ...group.state.metrics[0] };
}

function isAlive(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}

const gone = (...pids) => until(() => !pids.some(isAlive), 'the processes to end');
const distinct = (results, key) => new Set(results.map((result) => result[key])).size;

describe('a fork server', { concurrency: 2 }, () => {
  test('imports once for all the hosts of two jobs, and prints once', async (t) => {
    let printed = '';
    const top = 'print("importing")\nvalue = lambda: 1';
    const { job, importers } = project(t, top, { onOutput: (text) => (printed += text) });
    const results = [...(await job(3)), ...(await job(2))];
    assert.equal(distinct(results, 'pid'), 5);
    assert.deepEqual([...new Set(results.map(({ parent }) => parent))], importers());
    assert.equal(printed, 'importing\n');
  });

  test("imports an id's entry point, and gives the fingerprint of a host that was started afresh", async (t) => {
    const files = { 'ids.py': 'import gymnasium\ngymnasium.register("Mine-v0", "mine:Mine")\n' };
    const { root, servers, importers } = project(t, undefined, { files });
    const fingerprintOf = async (request) => (await open(t, 'gym:ids:Mine-v0', { root, ...request })).fingerprint;
    const forked = [await fingerprintOf({ servers }), await fingerprintOf({ servers })];
    assert.equal(importers().length, 1);
    assert.deepEqual(forked, Array(2).fill(await fingerprintOf({ servers: null })));
  });

  for (const draw of ['np.random.random', 'random.random']) {
    test(`gives each host its own ${draw}`, async (t) => {
      const { job, importers } = project(t, `value = ${draw}`);
      assert.deepEqual([distinct(await job(3), 'value'), importers().length], [3, 1]);
    });
  }

  for (const [what, top, values] of [
    [
      'a thread',
      'import threading\nt = threading.Thread(target=time.sleep, args=[600], daemon=True)\nt.start()\nvalue = t.is_alive',
      [1],
    ],
    ['a child', 'import subprocess\np = subprocess.Popen(["sleep", "600"])\nvalue = lambda: p.poll() is None', [1]],
    ['an open file', 'f = open("mine.py", "rb", 0)\nvalue = lambda: f.read(1)[0]', ['i'.charCodeAt(0)]],
    ['shared memory', 'import mmap\nm = mmap.mmap(-1, 1)\ndef value():\n    m[0] += 1\n    return m[0]', [1]],
    ['a seeded random', 'random.seed(0)\nvalue = random.random', [0.8444218515250481]],
    ['a seeded np.random', 'np.random.seed(0)\nvalue = np.random.random', [0.5488135039273248]],
    ['an unseeded generator', 'value = np.random.default_rng().random'],
    ['a seeded generator', 'value = np.random.default_rng(0).random', [0.6369616873214543]],
    ['a generator seeded by the clock', 'value = np.random.default_rng(time.time_ns()).random'],
    ['a RandomState seeded by the clock', 'value = np.random.RandomState(time.time_ns() % 2**32).random'],
    ['an unseeded Random', 'value = random.Random().random'],
    ['its process id', 'PID = os.getpid()\nvalue = lambda: PID'],
    ['a temporary folder', 'import tempfile\nD = tempfile.mkdtemp(dir="assets")\nvalue = lambda: hash(D) % 2**50'],
  ]) {
    test(`does not fork an import that leaves ${what}, and is itself the first host`, async (t) => {
      const { job, importers } = project(t, top);
      const results = await job(2);
      assert.deepEqual(
        results.map(({ pid }) => pid),
        importers(),
      );
      if (values) assert.deepEqual([...new Set(results.map(({ value }) => value))], values);
      else assert.equal(distinct(results, 'value'), 2);
    });
  }

  test("does not fork an import that loads the user's own native library", async (t) => {
    const source =
      '#include <random>\nstatic std::mt19937 generator{std::random_device{}()};\nextern "C" int draw() { return generator(); }';
    const top = 'import ctypes\nvalue = ctypes.CDLL("./sim.so").draw';
    const { root, job, importers } = project(t, top, { files: { 'sim.cpp': source } });
    execFileSync('g++', ['-shared', '-fPIC', 'sim.cpp', '-o', 'sim.so'], { cwd: root });
    assert.deepEqual([distinct(await job(2), 'value'), importers().length], [2, 2]);
  });

  test('imports again when a file appears beside the code', async (t) => {
    const { job, write } = project(t, 'FOUND = os.path.exists("override.json")\nvalue = lambda: int(FOUND)');
    const [before] = await job();
    write('override.json', '{}');
    assert.deepEqual([before.value, (await job())[0].value], [0, 1]);
  });

  test('is not used for a job whose randomness was seeded out of sight', async (t) => {
    const top = 'import ctypes\nc = ctypes.CDLL(None)\nc.srand(time.time_ns() % 2**31)\nvalue = c.rand';
    const { root } = project(t, top, { files: { 'mine.py': code(top).replace('return 0, 0,', 'return 0, value(),') } });
    const { episodes, summary } = await runJob(`--env ${ENV} --policy random --episodes 40 --num-envs 4 --threads 2`, {
      cwd: root,
    });
    assert.deepEqual([summary.reproducible, new Set(episodes.map((episode) => episode.return)).size], [false, 40]);
  });

  test('that has become a host reports its crash', async (t) => {
    const { start } = project(t, 'f = open("mine.py")\ndef value():\n    print("last words")\n    os.abort()');
    const group = groupIn(t, await start());
    await group.reset([0]);
    await group.step();
    assert.match(group.state.faults[0].message, /killed by SIGABRT/);
    assert.match(group.state.faults[0].detail, /last words[^]*in value/);
  });

  const NATIVE =
    'import ctypes\nc, b = ctypes.CDLL(None), ctypes.create_string_buffer(2)\nfd = c.open(b"assets/n", 0)\nc.read(fd, b, 1)\nc.close(fd)';
  for (const [what, top, name, before, after] of [
    ['its file', 'value = lambda: 1', 'mine.py', code('value = lambda: 1'), code('value = lambda: 2')],
    ['a module that it imports', 'from other import value', 'other.py', 'value = lambda: 1', 'value = lambda: 1 + 1'],
    ['a file that it read', 'N = int(open(".n").read())\nvalue = lambda: N', '.n', '1', '2'],
    ['a file that native code read', `${NATIVE}\nvalue = lambda: int(b.value)`, 'assets/n', '1', '2'],
    [
      'a module that was missing',
      'try:\n    from other import value\nexcept ImportError:\n    value = lambda: 1',
      'other.py',
      undefined,
      'value = lambda: 2',
    ],
  ]) {
    test(`is replaced when ${what} changes`, async (t) => {
      const { job, write, importers } = project(t, top, { files: before ? { [name]: before } : {} });
      assert.deepEqual([(await job())[0].value, (await job())[0].value, importers().length], [1, 1, 1]);
      write(name, after);
      assert.deepEqual([(await job())[0].value, (await job())[0].value, importers().length], [2, 2, 2]);
      await gone(importers()[0]);
    });
  }

  test('is kept when a run is written into its folder', async (t) => {
    const { root, job, importers } = project(t, 'import importlib.metadata as m\nm.entry_points()\nvalue = lambda: 1');
    await job();
    mkdirSync(join(root, 'runs'));
    await job();
    assert.equal(importers().length, 1);
  });

  test('that is replaced goes on serving the hosts that it has', async (t) => {
    const { start, job, write, importers } = project(t);
    const group = groupIn(t, await start());
    await play(group);
    write('mine.py', code('value = lambda: 2'));
    assert.deepEqual([(await job())[0].value, (await play(group)).value], [2, 1]);
    await group.env.close();
    await gone(importers()[0]);
  });

  test('does not remember an error', async (t) => {
    const { job, write } = project(t, 'raise ValueError("not yet")');
    await assert.rejects(job(), { name: 'InputError', message: /ValueError: not yet\nTraceback[^]*mine\.py", line 5/ });
    write('mine.py', code());
    assert.equal(distinct(await job(2), 'parent'), 1);
  });

  test('says where an import hangs, and ends it', async (t) => {
    const { root, servers, start, importers } = project(t, 'def stuck():\n    time.sleep(600)\nstuck()');
    servers.prepare({ env: ENV, root, confined: false });
    await until(() => importers().length > 0, 'the import');
    await assert.rejects(start({ timeoutsMs: { start: 500 } }), /start did not return within 0.5 s[^]*in stuck/);
    await gone(...importers());
  });

  test('that dies costs no episode, and is replaced', async (t) => {
    const { start, job, importers } = project(t);
    const source = await start();
    const [first, second] = [groupIn(t, source), groupIn(t, source)];
    const { pid, parent } = await play(first);
    process.kill(parent, 'SIGKILL');
    await gone(parent);
    assert.equal((await play(first)).pid, pid);
    await play(second);
    assert.equal((await job())[0].parent, importers().at(-1));
    await first.env.close();
    await gone(pid);
  });

  test('is not needed', async (t) => {
    const { root, servers, start } = project(t);
    const place = { env: ENV, root, confined: false };
    assert.equal(
      withVariables({ STEPWELL_FORK: '0' }, () => servers.prepare(place)),
      undefined,
    );
    for (const env of ['CartPole-v1', 'exec:./sim', 'py:absent.py:make', 'gym:'])
      assert.equal(servers.prepare({ ...place, env }), undefined);
    const forkServer = servers.prepare(place);
    await servers.close();
    assert.equal((await play(groupIn(t, await start({ forkServer })))).parent, process.pid);
  });

  test('ends when it has been idle, but not under a host', async (t) => {
    const { start, job, importers } = project(t, undefined, { limits: { idleServers: 4, idleMs: 1000 } });
    const group = groupIn(t, await start());
    const { parent } = await play(group);
    await new Promise((resolve) => setTimeout(resolve, 1500));
    assert.equal((await play(group)).parent, parent);
    await group.env.close();
    await gone(parent);
    assert.equal((await job())[0].parent, importers()[1]);
  });

  test('makes way for those of later environments', async (t) => {
    const { root, servers, job } = project(t, undefined, { limits: { idleServers: 1, idleMs: 600_000 } });
    const [{ parent }] = await job();
    servers.prepare({ env: 'gym:CartPole-v1', root, confined: false });
    await gone(parent);
  });
});

describe('a forked host', { concurrency: 2 }, () => {
  for (const [what, top] of [
    [
      'runs atexit handlers',
      'import atexit\natexit.register(lambda: open(".end", "w").write("end"))\nvalue = lambda: 1',
    ],
    [
      'flushes a file that is left open',
      'kept = []\ndef value():\n    kept.append(open(".end", "w"))\n    return kept[0].write("end")',
    ],
  ]) {
    test(`${what} as it ends`, async (t) => {
      const { root, job, importers } = project(t, top);
      assert.equal((await job())[0].parent, importers()[0]);
      assert.equal(readFileSync(join(root, '.end'), 'utf8'), 'end');
    });
  }

  const SPAWN = 'import subprocess\nvalue = lambda: subprocess.Popen(["sleep", "600"]).pid';

  test('takes its children with it', async (t) => {
    await gone((await project(t, SPAWN).job())[0].value);
  });

  test('that hangs ends with its children when its owner and its server are killed together', async (t) => {
    const top = `import subprocess
def value():
    print(os.getppid(), os.getpid(), subprocess.Popen(["sleep", "600"]).pid, "are running")
    time.sleep(600)`;
    const { root } = project(t, top);
    const owner = spawn(process.execPath, [join(FIXTURES, 'owner.js'), ENV, root]);
    t.after(() => owner.kill('SIGKILL'));
    let printed = '';
    owner.stderr.on('data', (text) => (printed += text));
    await until(() => printed.includes('are running'), 'the step');
    const pids = printed.match(/\d+/g).map(Number);
    process.kill(pids[0], 'SIGKILL');
    owner.kill('SIGKILL');
    await gone(...pids);
  });
});
