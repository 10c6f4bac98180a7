/** What processes and Redis have used so far, from /proc and INFO. Linux only. */
import { readdirSync, readFileSync } from 'node:fs';
import { processTree } from '../test/faults/service.js';

const read = (pid, file) => readFileSync(`/proc/${pid}/${file}`, 'utf8');

/** The CPU time of a process's `threads`, by default all. Unlike wall time, it leaves out waiting for a core. */
export function cpuMs(pid, threads = readdirSync(`/proc/${pid}/task`)) {
  return threads.reduce((sum, thread) => sum + parseInt(read(pid, `task/${thread}/schedstat`)) / 1e6, 0);
}

/** A process and its descendants. Shared pages are counted in each. */
export function footprint(pid) {
  const total = { mb: 0, descriptors: 0, processes: 0 };
  for (const each of processTree(pid)) {
    try {
      total.mb += (Number(/VmRSS:\s+(\d+)/.exec(read(each, 'status'))?.[1] ?? 0) * 1024) / 1e6;
      total.descriptors += readdirSync(`/proc/${each}/fd`).length;
      total.processes++;
    } catch {
      // It has just ended.
    }
  }
  return total;
}

export async function redisInfo(redis, field) {
  return Number(new RegExp(`^${field}:(\\d+)`, 'm').exec(await redis.info())[1]);
}
