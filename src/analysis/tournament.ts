/** Turns the games of ordered pairs into a win matrix. */
import type { AgentResult, EpisodeBlock } from '../core/episodes.js';
import type { ModelRef, PolicyRef, Settings } from '../core/job.js';
import { matchesAny } from '../core/pattern.js';
import { Mean, type Interval } from './mean.js';
import type { Contender } from './ranking.js';

/** Returns this close, against their size, differ only by the order in which their rewards were added. */
const ROUNDING = 1e-9;

export interface Games {
  wins: number;
  draws: number;
  losses: number;
}

export interface Player extends Games {
  name: string;
  /** The mean over seeds of its points for a game: 1 for a win and a half for a draw. */
  score: number | null;
  ci95: Interval | null;
}

export interface Tournament {
  players: Player[];
  /** `matrix[i][j]` is how player `i` did against player `j`, from both sides. It is null where `i` is `j`. */
  matrix: (Games | null)[][];
}

/** The first side's points in each game, or NaN where it failed. The side whose agents' mean return is higher wins. */
export function pointsOf(block: EpisodeBlock, { opponents = [] }: Settings): Float64Array {
  let sides: string[][] | undefined;
  const sidesOf = (agents: Record<string, AgentResult>): string[][] => {
    const players = Object.keys(agents).filter((name) => !opponents.some(({ seats }) => matchesAny(seats, name)));
    return [true, false].map((first) => players.filter((name) => (agents[name]!.opponent === undefined) === first));
  };
  return block.returns.map((_, index) => {
    const agents = block.details.get(index)?.agents;
    if (!agents) return NaN;
    const [first, second] = (sides ??= sidesOf(agents)).map(
      (names) => names.reduce((sum, name) => sum + agents[name]!.return, 0) / names.length,
    ) as [number, number];
    if (Math.abs(first - second) <= ROUNDING * Math.abs(first)) return 0.5;
    return first > second ? 1 : 0;
  });
}

/**
 * `points` is by a pairing's hash, and then by episode. A seed counts for two players only if it was finished from both
 * sides, so that a failure hands neither the better seat.
 */
export function tournamentOf(
  pairings: readonly PolicyRef[],
  points: ReadonlyMap<string, Float64Array>,
  episodes: number,
): { tournament: Tournament; contenders: Contender[] } {
  const models = [...new Map(pairings.flatMap(({ pair }) => pair!).map((model) => [model.name, model])).values()];
  const keyOf = (pair: readonly ModelRef[]): string => pair.map(({ hash }) => hash).join();
  const byPair = new Map(pairings.map(({ pair, hash }) => [keyOf(pair!), points.get(hash)]));
  const rows = models.map((model) => {
    const [sums, rivals] = [new Float64Array(episodes), new Float64Array(episodes)];
    const total: Games = { wins: 0, draws: 0, losses: 0 };
    const cells = models.map((rival) => {
      if (rival === model) return null;
      const games: Games = { wins: 0, draws: 0, losses: 0 };
      const [first, second] = [byPair.get(keyOf([model, rival])), byPair.get(keyOf([rival, model]))];
      for (let episode = 0; first && second && episode < episodes; episode++) {
        const both = [first[episode]!, 1 - second[episode]!] as const;
        if (Number.isNaN(both[0] + both[1])) continue;
        for (const won of both) games[won === 1 ? 'wins' : won === 0 ? 'losses' : 'draws']++;
        sums[episode]! += (both[0] + both[1]) / 2;
        rivals[episode]!++;
      }
      for (const result of ['wins', 'draws', 'losses'] as const) total[result] += games[result];
      return games;
    });
    // A score against only some of the rivals could not be set beside another player's.
    const scores = sums.map((sum, episode) => (rivals[episode] === models.length - 1 ? sum / rivals[episode] : NaN));
    const mean = new Mean();
    for (const score of scores) if (!Number.isNaN(score)) mean.add(score);
    const { ci95 } = mean;
    const player: Player = {
      ...{ name: model.name, ...total, score: mean.value },
      ci95: ci95 && [Math.max(0, ci95[0]), Math.min(1, ci95[1])],
    };
    return { player, cells, contender: { ...model, scores } };
  });
  return {
    tournament: { players: rows.map(({ player }) => player), matrix: rows.map(({ cells }) => cells) },
    contenders: rows.map(({ contender }) => contender),
  };
}
