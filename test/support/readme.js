import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './cli.js';

/** The README's blocks of code, by the heading that they are under. */
export const README_BLOCKS = new Map(
  readFileSync(join(ROOT, 'README.md'), 'utf8')
    .split(/^#+ /m)
    .map((section) => [section.split('\n')[0], [...section.matchAll(/^```(?!text)\w+\n(.*?)^```/gms)]])
    .filter(([, blocks]) => blocks.length > 0)
    .map(([heading, blocks]) => [heading, blocks.map(([, code]) => code)]),
);

export function readmeBlocks(heading) {
  return README_BLOCKS.get(heading) ?? assert.fail(`The README has no code under "${heading}".`);
}
