import type { Command } from 'commander';
import type { ExportOptions } from '../runs/export.js';
import { noteIfIncomplete, stopSignal } from './output.js';

export function addExportCommand(program: Command): void {
  program
    .command('export')
    .description("write a run's episodes as CSV or Parquet, or its trajectories as Parquet")
    .argument('<dir>', 'a run folder')
    .option('--episodes <file>', 'a .csv or .parquet file, for a row per episode')
    .option('--trajectories <file>', 'a .parquet file, for a row per agent step of a run made with --record')
    .action(async (dir: string, files: ExportOptions) => {
      const { exportRun } = await import('../runs/export.js');
      const { episodes, total } = await exportRun(dir, { ...files, signal: stopSignal() });
      noteIfIncomplete(episodes, total);
    });
}
