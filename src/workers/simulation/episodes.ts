/** The episodes of one endpoint: numbers them, hands them to the loop, and frees those whose simulators have gone. */
import type { EpisodeBlock, EpisodeRange } from '../../core/episodes.js';
import { episodeSeed } from '../../core/seeds.js';
import { TICK_MS, ticksFor } from '../../core/ticks.js';
import { Rehearsal } from '../../envs/callers/calls.js';
import { CalledEpisode, type Respond } from '../../envs/callers/episode.js';
import { gone, Refusal } from '../../envs/callers/refusal.js';
import type { CallerSource } from '../../envs/callers/source.js';
import { unplayed, type Ledger } from '../../rollout/ledger.js';

/** An episode that is over is remembered, for a call that is sent again, until this many more are. */
const REMEMBERED = 4096;

export interface EpisodesOptions {
  source: CallerSource;
  ledger: Ledger;
  seed: number;
  maxOpen: number;
  expiry: { text: string; ms: number };
  onStart(episode: number): void;
  /** Plays one episode in the loop. */
  play(episode: number): Promise<EpisodeBlock>;
}

export class Episodes {
  readonly #open = new Map<number, CalledEpisode>();
  readonly #over = new Map<number, CalledEpisode>();
  readonly #byKey = new Map<string, number>();
  readonly #keyOf = new Map<number, string>();
  readonly #numbers: EpisodeRange[] = [];
  readonly #rehearsal: Rehearsal;
  readonly #timer = setInterval(() => this.#tick(), TICK_MS);
  #closed = false;

  constructor(private readonly options: EpisodesOptions) {
    this.#rehearsal = new Rehearsal(options.source.agents);
  }

  addNumbers({ first, count }: EpisodeRange): void {
    this.#numbers.push({ first, count });
  }

  /** A `key` that started an episode which is still open gives that one again. @throws Refusal */
  start(key: string | undefined): { episode: number; seed: number } {
    const episode = (key ? this.#byKey.get(key) : undefined) ?? this.#begin();
    if (key) {
      this.#byKey.set(key, episode);
      this.#keyOf.set(episode, key);
    }
    return { episode, seed: episodeSeed(this.options.seed, episode) };
  }

  #begin(): number {
    const { ledger, maxOpen } = this.options;
    const numbers = this.#numbers[0];
    if (this.#closed) throw new Refusal(410, 'This worker has stopped. Ask the scheduler for an address.');
    if (!numbers) throw new Refusal(429, 'This worker is waiting for its scheduler. Try again.');
    if (this.#open.size >= maxOpen) {
      throw new Refusal(
        429,
        `This thread has ${maxOpen} open episodes, which is the job's numEnvs. End some, or raise it.`,
      );
    }
    const number = numbers.first++;
    if (--numbers.count === 0) this.#numbers.shift();
    const episode: CalledEpisode = new CalledEpisode(number, this.#rehearsal, (play) =>
      play ? this.#play(episode) : this.#settle(episode, unplayed(this.options.seed, number)),
    );
    this.#open.set(number, episode);
    ledger.open(number);
    this.options.onStart(number);
    return number;
  }

  /** @throws Refusal */
  find(number: number): CalledEpisode {
    const episode = this.#open.get(number) ?? this.#over.get(number);
    if (episode) return episode;
    throw gone(number, 'is not known here: it ended long ago, or the worker that had it was lost');
  }

  /** @throws Refusal */
  abandon(number: number, respond: Respond): void {
    const episode = this.find(number);
    if (episode.deciding) throw new Refusal(409, 'A step has not been answered yet. Wait for its actions.');
    if (!episode.over) this.#abandon(episode, 'Abandoned: the simulator gave it up.');
    respond('{}');
  }

  /** Call once the loop has stopped. The episodes that are still open fail. */
  close(why: string): void {
    this.#closed = true;
    clearInterval(this.#timer);
    for (const episode of this.#open.values())
      this.#settle(episode, unplayed(this.options.seed, episode.number, why, episode.step));
  }

  #play(episode: CalledEpisode): void {
    this.options.source.waiting.set(episode.number, episode);
    // The loop rejects only when it stops, and `close` follows.
    this.options.play(episode.number).then(
      (block) => this.#settle(episode, block),
      () => undefined,
    );
  }

  #settle(episode: CalledEpisode, block: EpisodeBlock): void {
    if (!this.#open.delete(episode.number)) return;
    this.#byKey.delete(this.#keyOf.get(episode.number) ?? '');
    this.#keyOf.delete(episode.number);
    this.#over.set(episode.number, episode);
    if (this.#over.size > REMEMBERED) this.#over.delete(this.#over.keys().next().value!);
    this.options.ledger.end(block);
    const failure = block.details.get(0)?.failure;
    episode.finish(
      failure
        ? `failed at step ${failure.step} (${failure.message.replace(/\.$/, '')})`
        : { return: block.returns[0], length: block.lengths[0] },
    );
  }

  #tick(): void {
    const { text, ms } = this.options.expiry;
    for (const episode of this.#open.values()) {
      if (episode.deciding || ++episode.silentTicks < ticksFor(ms)) continue;
      this.#abandon(episode, `Abandoned: the simulator did not call for ${text}.`);
    }
  }

  #abandon(episode: CalledEpisode, message: string): void {
    if (episode.env) episode.env.abandon(message);
    else this.#settle(episode, unplayed(this.options.seed, episode.number, message));
  }
}
