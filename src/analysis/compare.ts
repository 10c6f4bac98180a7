/** Compares the policies of a run, finished or not, seed by seed. */
import type { EpisodeBlock } from '../core/episodes.js';
import { expandHome } from '../core/home-path.js';
import type { PolicyRef } from '../core/job.js';
import { assertHasEpisodes, readManifest, type Manifest } from '../runs/manifest.js';
import { whole } from '../telemetry/phrases.js';
import { listOf, rank, verdictOf, type Ranked } from './ranking.js';
import { summarize, type RunSummary } from './summary.js';
import { pointsOf, tournamentOf, type Tournament } from './tournament.js';

/** Over all policies, at 8 bytes each. */
const MAX_SCORES = 10_000_000;

export interface Comparison {
  /** Which policy is the best, or which cannot be told apart. */
  verdict: string;
  /** What the reader must know before trusting it. */
  caveats: string[];
  /** In the order of the run's `policies`, or of a tournament's `players`. */
  ranking: Ranked[];
  tournament?: Tournament;
}

export interface ComparedRun extends RunSummary {
  comparison: Comparison;
}

/** @throws InputError when the folder holds no run, or a training stream. */
export async function compare(given: string): Promise<ComparedRun> {
  const dir = expandHome(given);
  const manifest = await readManifest(dir);
  assertHasEpisodes(dir, manifest);
  const scores = new Scores(manifest);
  const summary = await summarize(dir, (policy, block) => scores.add(policy, block));
  const lacking = summary.policies.some(({ episodes }) => episodes < manifest.settings.episodes);
  const status = lacking && summary.status === 'completed' ? 'failed' : summary.status;
  return { ...summary, status, comparison: scores.compare(summary) };
}

/** Each policy's score in each episode, gathered while a run is summarised. */
export class Scores {
  readonly #byHash = new Map<string, Float64Array>();
  /** The first this many of each policy are kept. */
  readonly #episodes: number;

  constructor(private readonly manifest: Pick<Manifest, 'settings' | 'policies'>) {
    const { settings, policies } = manifest;
    this.#episodes = Math.min(settings.episodes, Math.floor(MAX_SCORES / policies.length));
  }

  add({ hash, pair }: PolicyRef, block: EpisodeBlock): void {
    if (block.first >= this.#episodes) return;
    const scores = pair ? pointsOf(block, this.manifest.settings) : block.returns;
    this.#of(hash).set(scores.subarray(0, this.#episodes - block.first), block.first);
  }

  compare(summary: Pick<RunSummary, 'policies' | 'rejected'>): Comparison {
    const { policies } = summary;
    const { tournament, contenders } = policies[0]?.pair
      ? tournamentOf(policies, this.#byHash, this.#episodes)
      : { contenders: policies.map(({ name, hash }) => ({ name, hash, scores: this.#of(hash) })) };
    const ranking = rank(contenders);
    const { episodes } = this.manifest.settings;
    const partial =
      ranking.some(({ iqm }) => iqm !== null) && policies.some((policy) => policy.episodes - policy.failed < episodes);
    const best = contenders[ranking.findIndex(({ standing }) => standing === 'best')];
    const unfinished = best?.scores.filter(Number.isNaN).length ?? 0;
    const gap =
      unfinished > 0
        ? ` ${best!.name} itself has no result on ${whole(unfinished)} of ${whole(this.#episodes)} seeds.`
        : '';
    const verdict = `${partial ? 'On the episodes that were finished, ' : ''}${verdictOf(ranking)}${gap}`;
    return { verdict, caveats: this.#caveats(summary, ranking), ranking, tournament };
  }

  #of(hash: string): Float64Array {
    if (!this.#byHash.has(hash)) this.#byHash.set(hash, new Float64Array(this.#episodes).fill(NaN));
    return this.#byHash.get(hash)!;
  }

  #caveats({ policies, rejected }: Pick<RunSummary, 'policies' | 'rejected'>, ranking: Ranked[]): string[] {
    const { episodes, actions } = this.manifest.settings;
    const about = (rows: { name: string }[], text: string): string | false =>
      rows.length > 0 && text.replace('%', () => listOf(rows.map(({ name }) => name)));
    const shared = policies[0]?.pair
      ? 'A seed counts for two players only if it was finished from both sides.'
      : 'Means are over the episodes that each policy finished, and differences over the seeds that both did.';
    const failing = policies.filter(({ failed }) => failed > 0);
    const lacking = policies.filter((policy) => policy.episodes < episodes);
    const unranked = ranking.filter(({ standing }) => standing === 'unranked');
    const steady = policies.filter(({ ci95 }) => ci95 && ci95[0] === ci95[1]);
    const constant = episodes > 1 && steady.length === policies.length;
    return [
      about(rejected, 'Left out, as unreadable or unfit: %.'),
      about(failing, 'Episodes failed for %. A failure has no score and costs nothing here, so weigh it yourself.'),
      about(lacking, 'Episodes have not been played for %.'),
      failing.length + lacking.length > 0 && shared,
      about(unranked, 'Too few episodes were finished to rank %.'),
      about(
        steady,
        'Every return was the same for %, so the interval has no width. A rarer outcome may have been missed.',
      ),
      constant &&
        actions === 'greedy' &&
        'If the environment has no randomness, that is one episode played many times. --actions sample would vary it.',
      this.#episodes < episodes &&
        `The ranking, interquartile means and differences are of the first ${whole(this.#episodes)} seeds.`,
    ].filter((caveat) => caveat !== false);
  }
}
