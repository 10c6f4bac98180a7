import type { ComparedRun } from '../analysis/compare.js';
import { metricColumnsOf } from '../analysis/metric-columns.js';
import type { Ranked } from '../analysis/ranking.js';
import type { Tournament } from '../analysis/tournament.js';
import { whole } from '../telemetry/phrases.js';
import { plain } from './output.js';
import { figure, range, runFooter } from './result.js';
import { table } from './table.js';

const AGAINST_BEST = ['vs best', 'joint 95% interval', 'standing'];

export function comparisonText(run: ComparedRun): string {
  const { ranking, tournament, verdict, caveats } = run.comparison;
  const tables = tournament ? tournamentTables(tournament, ranking) : policyTable(run);
  const words = [verdict, ...caveats.map((caveat) => `note: ${caveat}`)].join('\n');
  return `${tables}\n${plain(words)}\n\n${runFooter(run)}`;
}

function againstBest({ difference, standing }: Ranked): string[] {
  return [figure(difference?.mean), range(difference?.ci95), standing];
}

function policyTable({ policies, comparison: { ranking } }: ComparedRun): string {
  const metrics = metricColumnsOf(policies, { figure, range });
  const rows = policies.map((policy, index) => [
    ...[policy.name, whole(policy.episodes), whole(policy.failed), figure(policy.meanReturn), range(policy.ci95)],
    ...[figure(ranking[index]!.iqm), range(ranking[index]!.iqmCi95), ...againstBest(ranking[index]!)],
    figure(policy.meanLength),
    ...metrics.map(({ cell }) => cell(policy)),
  ]);
  const head = ['policy', 'episodes', 'failed', 'mean', '95% interval', 'IQM', '95% interval', ...AGAINST_BEST];
  return table([...head, 'length', ...metrics.map((metric) => metric.head)], rows);
}

/** Columns go by number, since names are long and a tournament may have 32 players. */
function tournamentTables({ players, matrix }: Tournament, ranking: Ranked[]): string {
  const wins = players.map(({ name }, row) => [
    ...[`${row + 1}`, name],
    ...matrix[row]!.map((games) => (games ? [games.wins, games.draws, games.losses].join('-') : '')),
  ]);
  const standings = players.map(({ name, wins, draws, losses, score, ci95 }, row) => [
    ...[name, whole(wins), whole(draws), whole(losses), figure(score), range(ci95)],
    ...againstBest(ranking[row]!),
  ]);
  return [
    'Wins-draws-losses of each row against each column, from both sides:',
    table(['', 'policy', ...players.map((_, column) => `${column + 1}`)], wins, 2),
    table(['policy', 'wins', 'draws', 'losses', 'score', '95% interval', ...AGAINST_BEST], standings),
  ].join('\n');
}
