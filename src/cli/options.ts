/** Options that several commands have. */
import { Option } from 'commander';
import { pairs } from './values.js';

export const SCHEDULER_PORT = 7700;
export const ENV_HELP = 'a built-in (CartPole-v1), a module (./maze.ts), gym:ID, py:FILE:FUNCTION or exec:PROGRAM';

export function schedulerOption(): Option {
  const option = new Option('--scheduler <url>', "the scheduler's address");
  return option.env('STEPWELL_SCHEDULER').default(`http://127.0.0.1:${SCHEDULER_PORT}`);
}

export const envArgOption = (): Option =>
  new Option('--env-arg <name=value>', 'an argument for the environment; may repeat').argParser(pairs);

export const actionsOption = (): Option =>
  new Option('--actions <mode>', 'greedy by default').choices(['greedy', 'sample']);

export const deviceOption = (): Option =>
  new Option('--device <device>', 'auto, cpu, cuda, tensorrt, webgpu… (default: auto)');

export const inferenceOption = (): Option =>
  new Option(
    '--inference <where>',
    'run passes on the threads that step (local) or on the inference server (shared); auto goes by measured cost',
  ).choices(['auto', 'shared', 'local']);

export const otlpOption = (): Option =>
  new Option('--otlp <url>', 'also send traces to this OTLP/HTTP collector, such as http://localhost:4318');

export const recordOption = (): Option =>
  new Option('--record', 'write every step to trajectories/ in the run folder, as Arrow files');

export const jaegerOption = (): Option =>
  new Option('--jaeger <url>', 'where links point (default: STEPWELL_JAEGER_URL, or http://localhost:16686)');
