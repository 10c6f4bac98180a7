/** What a process can find out about its own memory, its CPU quota and its processor's clock. */
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Readings } from '../core/timings.js';

const READ_EVERY_MS = 250;

export class Machine {
  /** The `cpu.stat` of each control group that the process is in and that has a quota, with its last counts. */
  readonly #quotas: { path: string; periods: number; throttled: number }[];
  readonly #clockPath: string | undefined;
  #readings: Readings = {};
  #readMs = -Infinity;

  constructor(root = '/') {
    this.#quotas = controlGroups(root)
      .map((dir) => join(dir, 'cpu.stat'))
      .map((path) => ({ path, ...quotaCounts(path) }))
      .filter(({ periods }) => periods > 0);
    const clockPath = join(root, 'sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq');
    this.#clockPath = readText(clockPath) ? clockPath : undefined;
  }

  /** The same object until it is time to read again. */
  read(nowMs: number): Readings {
    if (nowMs - this.#readMs < READ_EVERY_MS) return this.#readings;
    this.#readMs = nowMs;
    const shares = this.#quotas.map((quota) => {
      const counts = quotaCounts(quota.path);
      const share = (counts.throttled - quota.throttled) / Math.max(1, counts.periods - quota.periods);
      Object.assign(quota, counts);
      return share;
    });
    return (this.#readings = {
      memoryBytes: process.memoryUsage.rss(),
      ...(shares.length > 0 && { throttledShare: Math.max(0, ...shares) }),
      ...(this.#clockPath && { cpuMhz: Number(readText(this.#clockPath)) / 1000 }),
    });
  }
}

/** A quota may be set on any group above the process's own. Version 1 has a tree for the CPU, and version 2 one for all. */
function controlGroups(root: string): string[] {
  const text = readText(join(root, 'proc/self/cgroup'));
  const first = /^\d+:(?:\w+,)*cpu(?:,\w+)*:(.*)$/m.exec(text)?.[1];
  const dirs: string[] = [];
  for (let path = first ?? /^0::(.*)$/m.exec(text)?.[1] ?? '/'; ; path = dirname(path)) {
    dirs.push(join(root, 'sys/fs/cgroup', first ? 'cpu' : '', path));
    if (path === dirname(path)) return dirs;
  }
}

function quotaCounts(path: string): { periods: number; throttled: number } {
  const text = readText(path);
  const count = (pattern: RegExp): number => Number(pattern.exec(text)?.[1] ?? 0);
  return { periods: count(/^nr_periods (\d+)/m), throttled: count(/^nr_throttled (\d+)/m) };
}

function readText(path: string): string {
  try {
    return readFileSync(path, 'latin1');
  } catch {
    return '';
  }
}
