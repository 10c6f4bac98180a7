#!/usr/bin/env node
/** Starts the bundle of program.ts. */
import { createRequire } from 'node:module';
import type bundles from '../core/bundles.cjs';

const { load } = createRequire(import.meta.url)('../core/bundles.cjs') as typeof bundles;
// The commands whose start matters most each keep the compiled code of their own path, and no other.
load(
  'cli',
  ['run', 'submit', 'serve'].find((command) => command === process.argv[2]),
);
