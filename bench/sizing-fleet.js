/** Workers that step nothing, but tell the scheduler and Redis all that real ones would. */
import { setTimeout as sleep } from 'node:timers/promises';
import { HEARTBEAT_MS } from '../dist/api/contract.js';
import { emptyBlock } from '../dist/core/episodes.js';
import { encodeEpisodes } from '../dist/runs/episode-file.js';

export class Fleet {
  #stopped = false;

  /** `tasks` is the workers' end of the queue. */
  constructor(client, tasks, { workers, threads }) {
    Object.assign(this, { client, tasks });
    this.workers = Array.from({ length: workers }, (_, index) => ({ workerId: `fleet-${index}`, threads, held: [] }));
    this.beating = Promise.all(
      this.workers.map(async (worker, index) => {
        await sleep((index / workers) * HEARTBEAT_MS);
        while (!this.#stopped) await Promise.all([this.beat(worker).catch(() => undefined), sleep(HEARTBEAT_MS)]);
      }),
    );
  }

  beat({ workerId, threads, held }) {
    const tasks = held.map(({ id }) => ({ id, episodes: 1 }));
    return this.client.heartbeat({ workerId, threads, tasks, jobs: this.key ? [{ key: this.key, steps: 1 }] : [] });
  }

  async take(worker) {
    for (;;) {
      const task = await this.tasks.take();
      const assignment = task && (await this.client.claim(task.id, worker.workerId));
      if (!assignment) continue;
      this.key = assignment.job.key;
      return void worker.held.push(assignment.task);
    }
  }

  /** Hands in the worker's oldest shard, and takes another. */
  async turnOver(worker) {
    const task = worker.held.shift();
    const block = emptyBlock(task);
    block.returns.fill(1);
    await this.client.commit(task.id, encodeEpisodes(block));
    await this.take(worker);
  }

  stop() {
    this.#stopped = true;
    return this.beating;
  }
}
