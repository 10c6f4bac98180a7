/** An explanation for a terminal, the answer first. */
import type { Explanation } from '../analysis/explain/types.js';
import { STAGE } from '../core/stages.js';
import type { Signal } from '../core/timings.js';
import { isLoss } from '../telemetry/losses.js';
import { counted, describeCause, duration, megabytes, percent, whole } from '../telemetry/phrases.js';
import { plain } from './output.js';
import { table } from './table.js';

const SLOWEST = 8;

export function explanationText(explanation: Explanation, run: string): string {
  const { limit, verdict, status, steps, seconds, threadSeconds, changes, loads } = explanation;
  if (threadSeconds === 0) return `${verdict.join('\n')}\n`;
  const soFar = status === 'running' ? ' so far' : '';
  const sections = [
    [
      `${counted(steps, 'step')} in ${duration(seconds * 1000)}${soFar}. ${limit?.text ?? verdict[0]}`,
      ...bullets(limit?.advice ?? []),
    ],
    changes.length > 0 ? ['Changes', ...bullets(changes.map(({ text }) => text))] : ['No jump or drift.'],
    stageLines(explanation),
    [...batchLines(explanation), ...loads.map(loadLine), ...machineLines(explanation)],
    slowLines(explanation, run),
    workerLines(explanation),
  ];
  return plain(`${sections.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n')}\n`);
}

const bullets = (lines: string[]): string[] => lines.map((line) => `- ${line}`);

function stageLines({ stages, durations, threadSeconds }: Explanation): string[] {
  const calls = (name: string): string[] => {
    const one = durations[name];
    return one
      ? [whole(one.count), ...[one.p50Ms, one.p90Ms, one.p99Ms, one.maxMs].map(duration)]
      : ['', '', '', '', ''];
  };
  const parts = Object.keys(durations).filter((name) => name.startsWith(`${STAGE.env}.`));
  const unwaited = Object.keys(durations).filter((name) => !(name in stages) && !parts.includes(name));
  const rows = [...Object.entries(stages), ...unwaited.map((name) => [name, 0] as const)].flatMap(
    ([stage, seconds]) => [
      [stage, seconds.toFixed(3), percent(seconds / threadSeconds), ...calls(stage)],
      ...(stage === STAGE.env ? parts : []).map((name) => [`  ${name}`, '', '', ...calls(name)]),
    ],
  );
  const head = ["threads' time", 'seconds', 'share', 'calls', 'median', '90%', '99%', 'longest'];
  const total = ['in all', threadSeconds.toFixed(3), '100%', ...calls('')];
  return [table(head, [...rows, total]).replace(/\s+$/gm, '')];
}

function batchLines({ batches }: Explanation): string[] {
  if (!batches) return [];
  const { meanRows, p50Rows, maxRows } = batches;
  return [`Batches: ${counted(meanRows, 'row')} on average, median ${whole(p50Rows)}, largest ${whole(maxRows)}.`];
}

function loadLine({ policy, ms, parts }: Explanation['loads'][number]): string {
  const each = parts.map((part) => `${part.name} ${duration(part.ms)}`).join(', ');
  return `Loading ${policy} took ${duration(ms)}${each && ` (${each})`}.`;
}

function machineLines({ timeline: { signals } }: Explanation): string[] {
  const course = (signal: Signal, label: string, word: (value: number) => string): string[] => {
    const values = signals[signal]?.filter((value) => value !== null) ?? [];
    const ends = new Set([values[0], values.at(-1)].flatMap((value) => (value === undefined ? [] : word(value))));
    return ends.size > 0 ? [`${label} ${[...ends].join(' to ')}`] : [];
  };
  const memory = (['worker', 'host', 'inference'] as const).flatMap((at) => course(`${at}.memoryBytes`, at, megabytes));
  const gpu = [
    ...course('inference.gpuMhz', 'clock', (mhz) => `${whole(mhz)} MHz`),
    ...course('inference.gpuCelsius', 'temperature', (celsius) => `${whole(celsius)} °C`),
  ];
  return Object.entries({ 'Memory of a process': memory, GPU: gpu }).flatMap(([title, courses]) =>
    courses.length > 0 ? `${title}, from start to end: ${courses.join(', ')}.` : [],
  );
}

function slowLines({ slowest, stalls }: Explanation, run: string): string[] {
  if (slowest.length === 0) return ['No step was slow.'];
  const steps = slowest
    .filter(({ cause }, index) => index < SLOWEST || isLoss(cause))
    .flatMap(({ policy, episode, seed, step, stage, ms, usualMs, cause, url }) => [
      `- ${duration(ms)} in ${stage} (usually ${duration(usualMs)}): ${policy}, episode ${episode}, seed ${seed}, step ${step}`,
      `  ${describeCause(cause)}`,
      `  ${url}`,
    ]);
  const lost = stalls.map(({ cause, count, seconds }) => `${cause} ${duration(seconds * 1000)} in ${whole(count)}`);
  const show = `"stepwell trace ${run} ${slowest[0]!.traceId.slice(0, 8)}" shows the first as a waterfall.`;
  return ['Slowest steps', ...steps, `Lost in the slow steps examined: ${lost.join(', ')}.`, show];
}

function workerLines({ workers }: Explanation): string[] {
  if (workers.length < 2) return [];
  const rows = workers.map(({ id, threads, steps, stepsPerThreadSecond }) => [
    id,
    ...[threads, steps, stepsPerThreadSecond].map(whole),
  ]);
  const stragglers = workers.flatMap(({ straggler }) => straggler?.text ?? []);
  return [table(['worker', 'threads', 'steps', "a thread's steps/s"], rows).trimEnd(), ...bullets(stragglers)];
}
