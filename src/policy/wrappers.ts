/** Checks that an environment has the Gymnasium wrappers that a policy was exported for, and none that its file holds. */
import type { AgentSpec } from '../core/columns.js';
import { refusal } from './readings.js';
import type { Sidecar } from './sidecar.js';

/** @throws InputError when a wrapper's work would be done twice, or not at all. */
export function checkWrappers({ wrappers: stated }: Sidecar, { wrappers: present = [] }: AgentSpec): void {
  if (!stated || present === 'unknown') return;
  const { needs = [], includes = [] } = stated;
  const spare = without(present, needs);
  const twice = includes.filter((name) => spare.includes(name));
  if (twice.length > 0) {
    throw refusal(
      `The policy's file does the work of ${twice.join(', ')}, and so does the environment: it would be done twice.\n` +
        'Run it on the environment without that, or export it again with normalize=False for one that restores and ' +
        'freezes the statistics.',
      [
        {
          when: "the environment's wrapper does other work",
          sidecar: { wrappers: { includes: without(includes, twice) } },
        },
      ],
    );
  }
  const missing = without(needs, present);
  if (missing.length > 0) {
    throw refusal(
      `The environment lacks ${missing.join(', ')}, which the policy was exported with and which may change what it ` +
        'sees or does.\nRun it on a py: factory that wraps the environment as in training.',
      [{ when: 'the policy is to play without that', sidecar: { wrappers: { needs: without(needs, missing) } } }],
    );
  }
}

/** A name may be listed several times, and each mention in `others` removes one. */
function without(names: readonly string[], others: readonly string[]): string[] {
  const left = [...names];
  for (const name of others) if (left.includes(name)) left.splice(left.indexOf(name), 1);
  return left;
}
