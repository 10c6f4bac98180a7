/** Checks that an environment has the Gymnasium wrappers that a policy was exported for, and none that its file holds. */
import type { AgentSpec } from '../core/columns.js';
import { InputError } from '../core/errors.js';
import type { Sidecar } from './sidecar.js';

/** @throws InputError when a wrapper's work would be done twice, or not at all. */
export function checkWrappers({ wrappers: stated }: Sidecar, { wrappers: present = [] }: AgentSpec): void {
  if (!stated || present === 'unknown') return;
  const { needs = [], includes = [] } = stated;
  const spare = without(present, needs);
  const twice = includes.filter((name) => spare.includes(name));
  if (twice.length > 0) {
    throw new InputError(
      `The policy's file does the work of ${twice.join(', ')}, and so does the environment, ` +
        'so it would be done twice. Choose one:\n' +
        '- Run it on the environment without that.\n' +
        '- Export it again with normalize=False, and have the environment restore and freeze the statistics.\n' +
        `- If the environment's wrapper does other work, ${stating('includes', without(includes, twice))}`,
    );
  }
  const missing = without(needs, present);
  if (missing.length > 0) {
    throw new InputError(
      `The environment lacks ${missing.join(', ')}, which may change what the policy sees or does. Choose one:\n` +
        '- Run it on a py: factory that has the wrappers that the policy was exported with.\n' +
        `- If it is to play without that, ${stating('needs', without(needs, missing))}`,
    );
  }
}

function stating(key: string, names: readonly string[]): string {
  return `put \`wrappers: { ${key}: [${names.join(', ')}] }\` in the sidecar, MODEL.onnx.yaml beside the model.`;
}

/** A name may be listed several times, and each mention in `others` removes one. */
function without(names: readonly string[], others: readonly string[]): string[] {
  const left = [...names];
  for (const name of others) if (left.includes(name)) left.splice(left.indexOf(name), 1);
  return left;
}
