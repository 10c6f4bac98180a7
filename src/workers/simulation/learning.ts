/** One learner's place in an endpoint: its policy, and the fragments that each simulator sends it at its own pace. */
import type { FromEndpoint, LearnerSpec, ToEndpoint } from '../../api/simulation-protocol.js';
import type { Incident } from '../../api/stream-protocol.js';
import { describeFailure } from '../../core/episodes.js';
import type { Timing } from '../../core/inference.js';
import type { Tensor } from '../../core/tensors.js';
import type { CallerEnv } from '../../envs/callers/source.js';
import type { Lineup, Player } from '../../rollout/cast.js';
import { FragmentOutput } from '../../rollout/fragment-output.js';
import type { GroupView, Output } from '../../rollout/group.js';
import { traceparentOf } from '../../telemetry/span-tree.js';
import { LiveVersions, type VersionedInference } from '../versions.js';

export interface LearningOptions {
  spec: LearnerSpec;
  /** By seat of the learner's. */
  players: Player[];
  inference: VersionedInference;
  multiAgent: boolean;
  send(header: FromEndpoint, tensors: Tensor[]): void;
}

/** One slot's fragments that the learner is not done with, and the call that is held back until it is. */
interface Lead {
  fragments: number;
  resume?: (work: Timing[]) => void;
}

export class Learning {
  readonly versions: LiveVersions;
  #left: boolean;
  readonly #outputs = new Map<GroupView, Output>();
  readonly #pieces = new Map<number, Lead>();
  #nextPiece = 0;

  constructor(private readonly options: LearningOptions) {
    const { spec, players, inference } = options;
    this.#left = spec.left;
    this.versions = new LiveVersions(inference, players, spec.version);
    for (const player of players) player.learner = spec.id;
  }

  /** An opponent's seat stays one, so that an episode's return is that of the same agents throughout. */
  takeSeats(players: Player[]): void {
    const { seats, name } = this.options.spec;
    for (const [index, seat] of seats.entries()) {
      players[seat] = Object.assign(this.options.players[index]!, { opponent: players[seat]!.opponent && name });
    }
  }

  plays(policy: unknown): boolean {
    return this.options.players[0]!.served === policy;
  }

  /** A slot's fragment goes on from one episode to the next. */
  outputFor(group: GroupView, env: CallerEnv, lineup: Lineup): Output | undefined {
    if (this.#left) return undefined;
    if (!this.#outputs.has(group)) this.#outputs.set(group, this.#createOutput(group, env, lineup));
    return this.#outputs.get(group);
  }

  learnt({ pieces, work }: Pick<ToEndpoint & { type: 'learnt' }, 'pieces' | 'work'>): void {
    for (const piece of pieces) {
      const lead = this.#pieces.get(piece);
      if (!this.#pieces.delete(piece) || --lead!.fragments > this.options.spec.maxLag) continue;
      lead!.resume?.(work);
      lead!.resume = undefined;
    }
  }

  leave(): void {
    this.#left = true;
    this.#outputs.clear();
    this.learnt({ pieces: [...this.#pieces.keys()], work: [] });
  }

  #createOutput(group: GroupView, env: CallerEnv, lineup: Lineup): Output {
    const { id: learner, seats, steps, maxLag } = this.options.spec;
    const { state } = group;
    const lead: Lead = { fragments: 0 };
    const failures: Incident[] = [];
    return new FragmentOutput(group, {
      ...{ steps, seats, lineup, width: 1, firstRound: 0, multiAgent: this.options.multiAgent },
      turn: () => (lead.fragments > maxLag ? hold(lead, env) : undefined),
      emit: (_round, tensors) => {
        if (this.#left) return;
        const parent = env.latestCall?.parent;
        const traceparent = parent && traceparentOf(parent, parent.sampled);
        const piece = this.#nextPiece++;
        this.#pieces.set(piece, lead);
        lead.fragments++;
        this.options.send({ type: 'piece', learner, piece, traceparent, failures: failures.splice(0) }, tensors);
      },
      onStep: () => undefined,
      onFault: (_slot, fault) => {
        const message = describeFailure({ ...fault, step: state.step[0]! }, state.seed[0]!);
        if (failures.length < steps) failures.push({ firstEnv: 0, envs: 1, message });
      },
    });
  }
}

/** Holds a call back, and notes on it what the learner has done since it came. */
async function hold(lead: Lead, env: CallerEnv): Promise<void> {
  const heldMs = performance.now();
  const timings = await new Promise<Timing[]>((resume) => (lead.resume = resume));
  const endMs = performance.now();
  const call = (env.caller.call = env.latestCall!);
  const work = timings.flatMap(({ name, startMs, durationMs }) => {
    const part = { name, startMs: Math.max(call.receivedMs, endMs + startMs), endMs: endMs + startMs + durationMs };
    return part.endMs > part.startMs ? part : [];
  });
  // On a busy machine the learner can be at work before this thread has got as far as waiting.
  const startMs = Math.min(call.held?.startMs ?? heldMs, ...work.map((part) => part.startMs));
  call.held = { startMs, endMs, work: [...(call.held?.work ?? []), ...work] };
}
