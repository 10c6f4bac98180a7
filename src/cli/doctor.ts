import { Option, type Command } from 'commander';
import type { Diagnosis, DoctorOptions } from '../launch/doctor.js';
import { EXIT, plain, print } from './output.js';

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('say what works on this machine, and how to fix what does not')
    .addOption(
      new Option('--device <device>', 'a device that must work (default: try them all)').env('STEPWELL_DEVICE'),
    )
    .addOption(new Option('--redis <url>', 'a Redis to try').env('STEPWELL_REDIS'))
    .option('--otlp <url>', 'a collector to try (default: OTEL_EXPORTER_OTLP_ENDPOINT)')
    .option('--json', 'print the result as JSON')
    .addHelpText('after', '\nThe exit code is 1 if something fails that every job needs, or that you named.')
    .action(async ({ json, ...options }: DoctorOptions & { json?: boolean }) => {
      const { diagnose } = await import('../launch/doctor.js');
      const parts: Diagnosis[] = [];
      for await (const diagnosis of diagnose(options)) {
        parts.push(diagnosis);
        if (!json) await print(lineOf(diagnosis));
      }
      const ok = parts.every(({ status }) => status !== 'failed');
      process.exitCode = ok ? EXIT.done : EXIT.failed;
      if (json) await print(`${JSON.stringify({ ok, parts })}\n`);
    });
}

function lineOf({ part, status, message }: Diagnosis): string {
  const label = (status === 'failed' ? 'FAILED' : status).padEnd(9) + part.padEnd(11);
  return `${label}${plain(message).replaceAll('\n', `\n${' '.repeat(label.length)}`)}\n`;
}
