import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Command } from 'commander';
import { InputError, messageOf } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { jaegerOption } from './options.js';
import { plain, print } from './output.js';

export function addReportCommand(program: Command): void {
  program
    .command('report')
    .description("write a run's results, charts and slow steps as one HTML file, which needs no network")
    .argument('<dir>', 'a run folder', expandHome)
    .option('--out <file>', 'the .html file to write (default: DIR/report.html)', expandHome)
    .addOption(jaegerOption())
    .action(async (dir: string, { out = join(dir, 'report.html'), jaeger }: { out?: string; jaeger?: string }) => {
      // Elsewhere --out names a folder, and a slip here must not overwrite run.json or a policy.
      if (!/\.html?$/i.test(out)) {
        throw new InputError(
          `--out is ${out}, but a report is one file whose name ends in .html, such as report.html.`,
        );
      }
      const [{ readReport }, { renderPage }] = await Promise.all([
        import('../analysis/report.js'),
        import('../analysis/page.js'),
      ]);
      const { html } = await renderPage(await readReport(dir, { jaeger }));
      try {
        await mkdir(dirname(out), { recursive: true });
        await writeFile(out, html);
      } catch (error) {
        throw new InputError(`${out} cannot be written (${messageOf(error)}). Choose another file with --out.`);
      }
      await print(`${plain(out)}\n`);
    });
}
