/** Runs a sampled job through a list of faults, and holds its episodes against those of an undisturbed run. */
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { EPISODES, listShards } from '../../dist/runs/layout.js';
import { CARTPOLE_POLICY, folder, runJob, stepwell, until } from '../support/cli.js';
import { ENVS } from './rig.js';

const PATIENCE_MS = 90_000;

export class Trial {
  /** Seconds from each death of a worker, in a cluster that was well, until one of its episodes was begun again. */
  resumeSeconds = [];
  jobs = 0;
  #submit;
  #out;

  constructor(rig, { episodes, report }) {
    this.rig = rig;
    this.report = report;
    this.job = ['--env', './walk.mjs', '--policy', CARTPOLE_POLICY, '--actions', 'sample', '--episodes', `${episodes}`];
  }

  /** `overlap` is the share of faults that the next one follows before the cluster has recovered. */
  async run(faults, random, overlap) {
    // Drawn before anything runs, so that the seed alone decides them.
    const plan = faults.map((draw) => ({ ...draw(random), pauseMs: random() * 500, hurried: random() < overlap }));
    this.expected = (await runJob(this.job, { cwd: ENVS })).lines;
    writeFileSync(join(this.rig.walk, 'pace'), '');
    try {
      let well = true;
      for (const { title, inject, killed, needsTraffic, pauseMs, hurried } of plan) {
        await sleep(pauseMs);
        if (!this.#submit?.running) await this.#nextJob();
        this.report(title);
        let over = false;
        const injected = inject(this.rig).then(() => (over = true));
        while (needsTraffic && !over) {
          await this.#until(() => over, 'a message to cut');
          if (!over) await this.#nextJob();
        }
        await injected;
        if (well && killed?.startsWith('worker')) await this.#timeResumption(killed);
        if (!hurried) await this.#progress();
        well = !hurried;
      }
      rmSync(join(this.rig.walk, 'pace'));
      await this.#check();
    } catch (error) {
      throw new Error(`${error.message}\n== submit\n${this.#submit?.log.slice(-1500)}\n${this.rig.logs}`, {
        cause: error,
      });
    } finally {
      await this.#submit?.stop();
    }
  }

  /** A job that ends before the faults do is checked, and run once more. */
  async #nextJob() {
    if (this.#submit) await this.#check();
    this.#out = join(folder(), 'run');
    this.#submit = this.rig.submit([...this.job, '--num-envs', '8', '--inference', 'shared', '--out', this.#out]);
    await this.#until(() => existsSync(join(this.#out, 'run.json')), 'the job to start');
    await this.#progress();
  }

  async #check() {
    while (this.#submit.running) {
      const before = sum(await this.#committed());
      await this.#until(async () => sum(await this.#committed()) > before, 'a shard, or the end of the job');
    }
    assert.equal(await this.#submit.exited, 0, 'The job failed.');
    const lines = (await stepwell(['episodes', this.#out])).stdout.split('\n');
    const expected = this.expected.split('\n');
    expected.forEach((line, index) => assert.equal(lines[index], line));
    assert.equal(lines.length, expected.length);
    assert.equal(sum(await this.#committed()), expected.length - 1);
    assert.deepEqual(
      readdirSync(this.#runDir).filter((name) => name.startsWith('.')),
      [],
    );
    this.jobs++;
  }

  /** Resolves when every worker has begun an episode since now, and a shard has been committed. */
  async #progress() {
    const [sinceMs, before] = [Date.now(), sum(await this.#committed())];
    await this.#until(async () => {
      const busy = new Set(this.#journal().flatMap(({ ms, worker }) => (ms > sinceMs ? [worker] : [])));
      return busy.size === 2 && sum(await this.#committed()) > before;
    }, 'both workers to be at work, and a shard');
  }

  async #timeResumption(victim) {
    const deathMs = Date.now();
    const shards = await this.#committed();
    // With job seed 0, an episode's seed is its number.
    const open = (seed) => !shards.some(({ first, count }) => seed >= first && seed < first + count);
    const last = this.#journal().findLast(({ worker }) => worker === victim);
    const holder = new Map(this.#journal().map(({ seed, worker }) => [seed, worker]));
    if (!last || !open(last.seed)) return;
    const again = () =>
      this.#journal().find(({ ms, seed }) => ms > deathMs && holder.get(seed) === victim && open(seed));
    await this.#until(again, `the episodes of ${victim} to be begun again`);
    if (again()) this.resumeSeconds.push((again().ms - deathMs) / 1000);
  }

  /** The latest resets. */
  #journal() {
    const lines = readFileSync(join(this.rig.walk, 'journal'), 'latin1').slice(-40_000).split('\n').slice(1, -1);
    return lines.map((line) => line.split(' ')).map(([ms, worker, seed]) => ({ ms: +ms, worker, seed: +seed }));
  }

  get #runDir() {
    return join(this.rig.data, 'runs', JSON.parse(readFileSync(join(this.#out, 'run.json'))).id);
  }

  async #committed() {
    return existsSync(join(this.#out, 'run.json')) ? listShards(this.#runDir, EPISODES) : [];
  }

  /** Also ends when the job does. */
  #until(check, what) {
    return until(async () => !this.#submit.running || (await check()) || sleep(100), what, PATIENCE_MS);
  }
}

const sum = (shards) => shards.reduce((total, { count }) => total + count, 0);
