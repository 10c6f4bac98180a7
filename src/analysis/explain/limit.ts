/** What holds a run's throughput back, and what to change. */
import { STAGE, type Stage } from '../../core/stages.js';
import type { Place, Point } from '../../core/timings.js';
import type { Manifest } from '../../runs/manifest.js';
import { counted, duration, percent } from '../../telemetry/phrases.js';
import { meanOf, wallMsOf } from '../../telemetry/points.js';
import { simulationAdvice } from './simulation.js';
import type { Durations, Limit } from './types.js';

const INFERENCE: Stage[] = [STAGE.forward, STAGE.queue, STAGE.request];
const PLACES: Place[] = ['worker', 'host', 'inference'];
/** Below this, much of a pass is the same whatever its rows. */
const SMALL_BATCH_ROWS = 32;
/** From this many rows on, the trip costs little beside the work that they bring. */
const LARGE_BATCH_ROWS = 1024;
const CONTENDED_SHARE = 0.5;
/** A stage beside the limit is mentioned from this share on. */
const NOTABLE_SHARE = 0.15;

interface Facts {
  manifest: Manifest;
  total: Point;
  durations: Record<string, Durations>;
  /** The calls that timed out or crashed, with the stage of the longest. */
  lost?: { stage: Stage; count: number; ms: number };
}

type Advice = (string | false | undefined)[];

export function findLimit(facts: Facts): Limit {
  const { total, lost } = facts;
  const shareOf = (stage: Stage): number => (total.wallMs[stage] ?? 0) / wallMsOf(total);
  const inference = INFERENCE.reduce((share, stage) => share + shareOf(stage), 0);
  // The three stages of inference are one resource, so together they can outweigh a stage that beats each of them.
  const weightOf = (stage: Stage): number => (INFERENCE.includes(stage) ? inference : shareOf(stage));
  const [stage = STAGE.idle] = Object.values(STAGE).sort(
    (a, b) => weightOf(b) - weightOf(a) || shareOf(b) - shareOf(a),
  );
  const share = shareOf(stage);
  // While one thread hangs the others run out of episodes, and after a crash they start again.
  const heldUp = stage === STAGE.idle || (stage === lost?.stage && lost.ms >= total.wallMs[stage]! / 2);
  if (lost && heldUp) {
    const calls = `${counted(lost.count, 'call')} never returned, which cost ${duration(lost.ms)}`;
    const text = `${lost.stage} limits throughput: ${calls}, and the threads were idle ${percent(shareOf(STAGE.idle))} of their time.`;
    const advice = [
      'Fix the hang or crash in the environment.',
      'A lower --step-timeout or --reset-timeout gives up on a hang sooner.',
    ];
    return { stage: lost.stage, share: shareOf(lost.stage), text, advice };
  }
  const inAll = weightOf(stage) - share >= 0.05 ? `, and inference in all for ${percent(inference)}` : '';
  const advice = [
    ...adviceFor(stage, facts),
    stage !== STAGE.pack && shareOf(STAGE.pack) >= NOTABLE_SHARE && layoutAdvice(total),
    contentionAdvice(total),
  ];
  const text = `${stage} limits throughput: it accounts for ${percent(share)} of the threads' time${inAll}.`;
  return { stage, share, text, advice: [...new Set(advice.filter((line) => typeof line === 'string'))] };
}

function adviceFor(stage: Stage, facts: Facts): Advice {
  const { manifest, total, durations } = facts;
  const { settings, cluster, device } = manifest;
  const moreCores = cluster ? 'add workers' : 'raise --threads if cores are free, or use a cluster';
  const moreAtOnce = settings.numEnvs ? 'raise --num-envs, or leave it out' : 'raise --num-envs, with more --episodes';
  const rows = meanOf(total.signals.batchRows) ?? 0;
  const smallBatches = rows < SMALL_BATCH_ROWS && `A pass has only ${counted(rows, 'row')}: ${moreAtOnce}.`;
  const moreServers = cluster ? 'start another "stepwell inference"' : 'use more cores';
  const morePasses = total.signals.localPasses ? moreCores : moreServers;
  const advice = settings.simulation && simulationAdvice(stage);
  if (advice) return [advice];
  switch (stage) {
    case STAGE.forward:
      return [
        smallBatches,
        device === 'cpu' ? `Use a GPU (--device cuda), or ${morePasses}.` : 'Use another GPU, or a smaller network.',
        `"stepwell profile POLICY --rows ${Math.round(rows)}" shows which operators take the time.`,
      ];
    case STAGE.queue:
      return [`Requests wait for a lane: ${moreServers}.`, smallBatches];
    case STAGE.request:
      return [
        rows < LARGE_BATCH_ROWS && contentionAdvice(total),
        rows < LARGE_BATCH_ROWS
          ? `A request's round trip takes ${duration(durations[stage]?.meanMs ?? 0)}. To spread it over more rows, ${moreAtOnce}.`
          : `A pass has ${counted(rows, 'row')} already, and the environments are faster than the server: ${moreServers}.`,
        settings.inference === 'shared' &&
          device === 'cpu' &&
          'Without --inference shared, a small model makes no trip.',
        cluster && "Run an inference server on each worker's machine.",
      ];
    case STAGE.env:
      return [
        runningShare(total) < 0.5
          ? `The environments mostly wait: ${moreAtOnce}. If they block their thread, raise --threads.`
          : `The environments keep their cores busy: ${moreCores}.`,
        partAdvice(durations),
      ];
    case STAGE.reset:
      return ['This includes starting environments, which a longer run pays once. A lower --num-envs starts fewer.'];
    case STAGE.pack:
      return [layoutAdvice(total), `Observations are copied on the threads: make them smaller, or ${moreCores}.`];
    case STAGE.output:
      return [
        settings.trace === 'all'
          ? '--trace all writes every step: use --trace slow, and "stepwell trace" when you need all.'
          : 'The threads write steps out, or wait for their reader: use a faster disk or reader.',
      ];
    case STAGE.learner:
      return ['The threads wait for the learner to take their fragments, so more of them would not help.'];
    case STAGE.wait:
      return ["Other jobs, or this one's replays, share the threads: add workers, or raise this job's --priority."];
    case STAGE.idle:
      return ['The threads were starting, or had run out of episodes: more --episodes would use them better.'];
    default:
      return [`This is work that the threads do for every step: ${moreCores}.`];
  }
}

/** The share of the threads' time in which they or their hosts were running, or ready to. */
function runningShare(total: Point): number {
  const { 'worker.delayShare': worker, 'host.delayShare': host } = total.signals;
  const runningMs = (worker?.[1] ?? 0) + (host?.[1] ?? 0);
  // Where the kernel does not say, environments are taken to be busy.
  return runningMs > 0 ? runningMs / (wallMsOf(total) - (total.wallMs[STAGE.idle] ?? 0)) : 1;
}

function partAdvice(durations: Facts['durations']): string {
  const totalMs = (name: string): number => durations[name]!.count * durations[name]!.meanMs;
  const parts = Object.keys(durations).filter((name) => name.startsWith(`${STAGE.env}.`));
  const [largest] = parts.sort((a, b) => totalMs(b) - totalMs(a));
  return largest === undefined
    ? 'An environment of your own can time its parts with info.timings_ms.'
    : `${largest} is ${percent(totalMs(largest) / totalMs(STAGE.env))} of a step.`;
}

function layoutAdvice({ signals }: Point): string | undefined {
  return (
    signals.convertsLayout &&
    `${STAGE.pack} does a layout conversion on every observation: have the environment give the policy's order of axes.`
  );
}

function contentionAdvice(total: Point): string | undefined {
  const { signals } = total;
  // A host that is sent its actions often takes its thread's core at once, which costs nothing.
  const waiting: Place[] = [signals['host.delayShare'] ? 'host' : 'worker', 'inference'];
  const most = (reading: 'delayShare' | 'throttledShare'): number =>
    Math.max(...(reading === 'delayShare' ? waiting : PLACES).map((at) => meanOf(signals[`${at}.${reading}`]) ?? 0));
  if (most('throttledShare') >= NOTABLE_SHARE) {
    return `The CPU quota ran out in ${percent(most('throttledShare'))} of periods: raise it, or lower --threads.`;
  }
  // The share is of the time in which there was work to do, which may be little.
  const delayedMs = Object.entries(signals).reduce(
    (ms, [name, [sum]]) => ms + (/delayShare$/i.test(name) ? sum : 0),
    0,
  );
  if (most('delayShare') < CONTENDED_SHARE || delayedMs < NOTABLE_SHARE * wallMsOf(total)) return undefined;
  return `Cores are short: work that was ready waited for one ${percent(most('delayShare'))} of its time. Stop other programs, or use more cores.`;
}
