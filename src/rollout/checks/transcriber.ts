/** Writes the transcripts of a few chosen episodes while the job plays them. The others cost it nothing. */
import type { Shard } from '../backlog.js';
import type { GroupView, Output } from '../group.js';
import { Transcript } from './transcript.js';

/** Of each shard. */
const MAX_RETRIES = 16;

interface Watched {
  /** By episode, until it begins. */
  waiting: Map<number, Transcript>;
  scripts: Transcript[];
  /** The second attempts of episodes that failed once. */
  retries: Transcript[];
}

export class Transcriber {
  /** By ticket. */
  readonly #shards = new Map<number, Watched>();
  #waiting = 0;

  constructor(private readonly options: { retries: boolean }) {}

  /** `scripts` are for the shard's first episodes. The list that it gives fills with those of second attempts. */
  open({ ticket, first }: Shard, scripts: Transcript[]): Transcript[] {
    const waiting = new Map(scripts.map((script, index) => [first + index, script]));
    const retries: Transcript[] = [];
    this.#shards.set(ticket, { waiting, scripts, retries });
    this.#waiting += waiting.size;
    return retries;
  }

  close({ ticket }: Shard): void {
    const { waiting, scripts, retries } = this.#shards.get(ticket)!;
    this.#shards.delete(ticket);
    this.#waiting -= waiting.size;
    for (const transcript of [...scripts, ...retries]) transcript.close();
  }

  watch({ state, fresh }: GroupView): Output {
    const bySlot = new Map<number, Transcript>();
    const addResult = (transcript: Transcript, slot: number): void => {
      transcript.addResult(state, slot);
      if (transcript.closed) bySlot.delete(slot);
    };
    const addActions = (transcript: Transcript, slot: number): void => transcript.addActions(state, slot);
    return {
      began: () => {
        for (let index = 0; index < fresh.count && this.#waiting > 0; index++) {
          const slot = fresh.slots[index]!;
          const waiting = this.#shards.get(state.ticket[slot]!)?.waiting;
          const transcript = waiting?.get(state.episode[slot]!);
          if (!transcript) continue;
          waiting!.delete(state.episode[slot]!);
          this.#waiting--;
          bySlot.set(slot, transcript);
          addResult(transcript, slot);
        }
      },
      acted: () => bySlot.size > 0 && bySlot.forEach(addActions),
      stepped: () => bySlot.size > 0 && bySlot.forEach(addResult),
      dropped: (slot) => {
        const [shard, transcript] = [this.#shards.get(state.ticket[slot]!), bySlot.get(slot)];
        const { kind, phase } = state.faults[slot]!;
        const threw = kind === 'error' && phase !== 'policy';
        const wasRetry = transcript !== undefined && shard?.retries.includes(transcript) === true;
        transcript?.close({ failed: threw && wasRetry });
        bySlot.delete(slot);
        if (!shard || !threw || wasRetry || !this.options.retries) return;
        const open = shard.retries.filter(({ closed, failed }) => failed || !closed);
        shard.retries.splice(0, Infinity, ...open);
        if (open.length >= MAX_RETRIES) return;
        const retry = new Transcript(state.seed[slot]!);
        shard.retries.push(retry);
        shard.waiting.set(state.episode[slot]!, retry);
        this.#waiting++;
      },
    };
  }
}
