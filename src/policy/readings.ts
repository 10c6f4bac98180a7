import { InputError } from '../core/errors.js';
import type { Sidecar } from './sidecar.js';

/** One way to understand a model, and the settings that choose it. */
export interface Reading {
  /** Completes "If …". */
  when: string;
  sidecar: Sidecar;
}

/** A refusal that prints the sidecar for each reading, ready to paste. */
export function refusal(problem: string, readings: readonly Reading[]): InputError {
  const blocks = readings.map(({ when, sidecar }) => {
    const sections = Object.entries(sidecar).flatMap(([section, entries]) =>
      typeof entries === 'string'
        ? `${section}: ${entries}`
        : [`${section}:`, ...Object.entries(entries).map(([key, value]) => `  ${flow(key)}: ${flow(value)}`)],
    );
    return [`# If ${when}:`, ...sections].map((line) => `    ${line}`).join('\n');
  });
  const fix = `Put ${readings.length > 1 ? 'one of these' : 'this'} in the sidecar, MODEL.onnx.yaml beside the model:`;
  return new InputError([`${problem}\n${fix}`, ...blocks].join('\n\n'));
}

/** YAML's flow style. The `yaml` package is too slow to load in every thread for the sake of a message. */
function flow(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(flow).join(', ')}]`;
  if (typeof value === 'object' && value !== null) {
    return `{ ${Object.entries(value)
      .map(([key, part]) => `${key}: ${flow(part)}`)
      .join(', ')} }`;
  }
  const plain = typeof value === 'string' && /^(?!(true|false|null)$)[a-z_][\w.]*$/i.test(value);
  return plain ? value : JSON.stringify(value);
}
