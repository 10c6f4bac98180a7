/**
 * One simulator's episode. Call k brings the observations of step k, and the rewards of the step before.
 *
 *   started ──call 0──▶ deciding ──actions──▶ simulating ──last call──▶ over
 *      │                   ▲──────call k──────────┘ └──silence──▶ over, and failed
 *      └──end, or silence──▶ over, with no step
 */
import { createHash } from 'node:crypto';
import type { Call } from '../../core/call.js';
import { sortedJson } from '../../core/json.js';
import type { AgentResults } from '../modules/agent-results.js';
import type { Body, Rehearsal } from './calls.js';
import { gone, Refusal } from './refusal.js';

/** Sends a call's reply, which is JSON. */
export type Respond = (reply: string | Refusal) => void;

/** Where an episode is played. Call its methods only while the simulator is due to call. */
export interface Slot {
  readonly results: AgentResults;
  /** The next call has come. */
  resume(result: Body): void;
  abandon(message: string): void;
}

export class CalledEpisode {
  /** From its first step until it is over. */
  env: Slot | undefined;
  /** The last call that was accepted, and what it said in the form that the slot takes. */
  call: Call | undefined;
  result: Body | undefined;
  /** Ticks since its simulator last had an answer. */
  silentTicks = 0;
  over = false;
  #step = -1;
  /** The last call's body, or only its digest once the episode is over, as observations can be large. */
  #last: Body | string = '';
  #ending = false;
  #reply: string | Refusal | undefined;
  #waiting: Respond[] = [];

  /** `onFirstCall` is told whether there is a step to play. */
  constructor(
    readonly number: number,
    private readonly rehearsal: Rehearsal,
    private readonly onFirstCall: (play: boolean) => void,
  ) {}

  /** The steps that have had their outcome. */
  get step(): number {
    return Math.max(0, this.#step);
  }

  /** Whether its simulator waits for an answer. */
  get deciding(): boolean {
    return this.#waiting.length > 0;
  }

  /**
   * Takes a step's call or, with no `step`, the one that ends the episode. A call that is sent again gets the same answer.
   *
   * @throws Refusal
   */
  receive(step: number | undefined, body: Body, call: Call, respond: Respond): void {
    if (this.#reply instanceof Refusal) throw this.#reply;
    const ending = step === undefined;
    if (ending ? this.over || this.#ending : step === this.#step) return this.#repeat(body, ending, respond);
    if (this.over) throw gone(this.number, `ended at step ${this.#step}`);
    if (this.deciding) throw new Refusal(409, `Step ${this.#step} has not been answered yet. Wait for its actions.`);
    if (!ending && step !== this.#step + 1) {
      throw new Refusal(409, `Expected step ${this.#step + 1} of episode ${this.number}, but got step ${step}.`);
    }
    this.result = this.rehearsal.check(body, ending, this.env?.results);
    this.call = call;
    this.#last = body;
    this.#ending = ending;
    this.#waiting.push(respond);
    if (++this.#step === 0) this.onFirstCall(!ending);
    else this.env!.resume(this.result);
  }

  act(actions: Body): void {
    this.#answer(JSON.stringify({ step: this.#step, done: false, actions }));
  }

  /** It is over, and either has this outcome or has failed for a reason that completes "Episode 7 …". */
  finish(outcome: object | string): void {
    this.over = true;
    this.env = this.result = undefined;
    this.#last = digestOf(this.#last);
    if (typeof outcome === 'string') return this.#answer(gone(this.number, outcome));
    this.#answer(JSON.stringify({ step: this.#step, done: true, actions: {}, ...outcome }));
  }

  #repeat(body: Body, ending: boolean, respond: Respond): void {
    // To end an episode that a step has ended already is harmless, so long as it brings nothing new.
    const idle = ending && this.over && body.observations === undefined && body.rewards === undefined;
    if (!idle && digestOf(body) !== digestOf(this.#last)) {
      const next = this.over ? 'The episode has ended.' : `The next is step ${this.#step + 1}.`;
      throw new Refusal(409, `Step ${this.#step} of episode ${this.number} came before with other values. ${next}`);
    }
    this.silentTicks = 0;
    if (this.deciding) this.#waiting.push(respond);
    else respond(this.#reply!);
  }

  #answer(reply: string | Refusal): void {
    this.#reply = reply;
    this.silentTicks = 0;
    for (const respond of this.#waiting.splice(0)) respond(reply);
  }
}

/** Some languages' maps come out in another order each time that they are written. */
function digestOf(body: Body | string): string {
  return typeof body === 'string' ? body : createHash('sha256').update(sortedJson(body)).digest('hex');
}
