import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { checkDeviceName, configureRuntime } from '../inference/devices.js';
import { prepareJob } from '../launch/prepare.js';
import { InputError } from '../core/errors.js';
import { packBundle } from '../policy/bundle.js';
import { readModel } from '../policy/model.js';
import { PolicyStore } from '../policy/store.js';
import { createScratch } from '../processes/reaper.js';
import { counted, duration, percent } from '../telemetry/phrases.js';
import { print } from './output.js';
import { table } from './table.js';

const SHOWN = 20;

export interface ProfileFlags {
  rows: number;
  device: string;
  json?: boolean;
}

export async function printOperators(policy: string, { rows, device, json }: ProfileFlags): Promise<void> {
  checkDeviceName(device);
  if (device === 'auto') throw new InputError('Name the device to profile on, such as cpu or cuda.');
  const [bundle] = (await prepareJob({ env: 'none', policy, episodes: 1 })).bundles;
  if (!bundle) throw new InputError('`random` has no operators. Give the path of an .onnx file.');
  configureRuntime();
  const { timeOperators } = await import('../inference/operators.js');
  const scratch = createScratch();
  try {
    const store = new PolicyStore(join(scratch.dir, 'policies'));
    await store.put(bundle.hash, packBundle(bundle));
    const dir = join(scratch.dir, 'profile');
    await mkdir(dir);
    const operators = await timeOperators(await readModel(store.dirOf(bundle.hash)), rows, device, dir);
    if (json) return await print(`${JSON.stringify({ rows, device, operators })}\n`);

    const totalMs = operators.reduce((sum, { ms }) => sum + ms, 0);
    const layout = operators.reduce((sum, { share, convertsLayout }) => sum + (convertsLayout ? share : 0), 0);
    const converting = layout >= 0.005 ? ` Layout conversion is ${percent(layout)} of that.` : '';
    const lines = operators
      .slice(0, SHOWN)
      .map(({ node, operator, provider, ms, share }) => [node, operator, provider, duration(ms), percent(share)]);
    const all = `${counted(operators.length, 'operator')} take ${duration(totalMs)} for ${counted(rows, 'row')}`;
    await print(`${all} on ${device}.${converting}\n\n${table(['node', 'operator', 'on', 'time', 'share'], lines, 3)}`);
  } finally {
    await scratch.close();
  }
}
