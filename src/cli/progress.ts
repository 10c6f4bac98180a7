import type * as CliProgress from 'cli-progress';
import type { JobStatus } from '../api/schemas.js';
import { require } from '../core/require.js';
import { compact } from '../telemetry/phrases.js';
import { say } from './output.js';

/** Rates are taken over this long, which evens out workers' reports and episodes that end together. */
const WINDOW_MS = 10_000;
/** A job that is over sooner shows no bar, and a shorter wait for a worker goes unmentioned. */
const QUIET_MS = 700;

/** A progress bar on standard error. Into a file or pipe it writes a line every few seconds. */
export class Progress {
  #bar: CliProgress.SingleBar | undefined;
  readonly #startMs = performance.now();
  readonly #said = new Set<string>();
  #samples: { ms: number; steps: number; episodes: number }[] = [];

  show({ state, episodes, steps, notes, waitingFor }: JobStatus): void {
    const ms = performance.now();
    for (const note of notes) this.#noteOnce(`note: ${note}`);
    if (waitingFor && ms - this.#startMs > QUIET_MS) this.#noteOnce(`Waiting for ${waitingFor} to join the cluster.`);
    if (state !== 'running') return;
    this.#samples = [...this.#samples.filter((old) => old.ms > ms - WINDOW_MS), { ms, steps, episodes: episodes.done }];
    const oldest = this.#samples[0]!;
    const seconds = (ms - oldest.ms) / 1000;
    if (seconds * 1000 < QUIET_MS) return;
    const secondsLeft = ((episodes.total - episodes.done) * seconds) / (episodes.done - oldest.episodes);
    const rate = compact(Math.max(0, steps - oldest.steps) / seconds);
    const payload = { rate, left: duration(secondsLeft) };
    this.#bar ??= createBar(episodes.total);
    if (this.#bar.isActive) this.#bar.update(episodes.done, payload);
    else this.#bar.start(episodes.total, episodes.done, payload);
  }

  /** Writes a line above the bar, which the next status draws again. */
  note(message: string): void {
    this.stop();
    say(message);
  }

  /** Passes on what an environment printed. */
  write(text: string): void {
    if (process.stderr.isTTY) this.stop();
    process.stderr.write(text);
  }

  stop(): void {
    this.#bar?.stop();
  }

  #noteOnce(message: string): void {
    if (!this.#said.has(message)) this.note(message);
    this.#said.add(message);
  }
}

/** A stream or a simulation has no total. */
function createBar(total: number): CliProgress.SingleBar {
  const { Presets, SingleBar } = require('cli-progress') as typeof CliProgress;
  const format =
    total > 0
      ? '{bar} {percentage}%  {value}/{total} episodes  {rate} steps/s  {left} left'
      : '{value} episodes written  {rate} steps/s';
  const options = {
    format,
    barsize: 24,
    linewrap: true,
    clearOnComplete: true,
    noTTYOutput: true,
    notTTYSchedule: 5000,
  };
  return new SingleBar(options, Presets.shades_classic);
}

function duration(seconds: number): string {
  if (!Number.isFinite(seconds) || seconds < 0) return '?';
  if (seconds < 100) return `${Math.ceil(seconds)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
