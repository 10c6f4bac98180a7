/** What default tracing costs, against --trace off. Run it on a quiet machine. */
import { join } from 'node:path';
import { writeNetwork } from '../examples/situations/networks.js';
import { compare, ROOT, scratch, stepwell, target } from './measure.js';

const JOBS = {
  CartPole: ['--env', 'CartPole-v1', '--policy', join(ROOT, 'examples/cartpole.onnx'), '--episodes', 50_000],
  arena: ['--env', join(ROOT, 'examples/arena.ts'), '--policy', writeNetwork(scratch, 'arena'), '--episodes', 600],
};

for (const [name, job] of Object.entries(JOBS)) {
  const contenders = { default: () => stepwell(job), '--trace off': () => stepwell([...job, '--trace', 'off']) };
  const [traced, untraced] = Object.values(await compare(name, contenders, 7));
  const cost = 1 - traced.rate / untraced.rate;
  target(`tracing costs at most 3% on ${name} (${(100 * cost).toFixed(1)}%)`, cost <= 0.03);
}
