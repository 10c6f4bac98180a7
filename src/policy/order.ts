/** Python can declare a Dict's keys in an order of its own, which a flat input or output may or may not follow. */
import { fieldsOf, type DictSpace, type Field, type Space } from '../core/spaces.js';
import { refusal, type Reading } from './readings.js';

export interface OrderedDictSpace extends DictSpace {
  /** The keys as they were declared, where that is not sorted. */
  order?: readonly string[];
}

/**
 * `fields` lie side by side in `tensor`, and nothing has said in which order.
 *
 * @throws InputError when the declared order and the sorted one differ.
 */
export function checkOrder(
  space: Space,
  fields: readonly Field[],
  tensor: string,
  sidecarFor: (names: string[]) => Reading['sidecar'],
): void {
  const sorted = fields.map(({ name }) => name);
  const declared = declaredNames(space, []).filter((name) => sorted.includes(name));
  if (declared.every((name, at) => name === sorted[at])) return;
  throw refusal(`The model's ${tensor} joins the fields of a Dict whose keys are not declared in sorted order.`, [
    { when: "they are in the declared order (Gymnasium's flatten)", sidecar: sidecarFor(declared) },
    { when: 'they are sorted (RLlib)', sidecar: sidecarFor(sorted) },
  ]);
}

function declaredNames(space: Space, path: readonly string[]): string[] {
  if (space.type === 'tuple') return space.spaces.flatMap((part, at) => declaredNames(part, [...path, `${at}`]));
  if (space.type !== 'dict') return [path.join('.')];
  const sorted = new Set(fieldsOf(space).map((field) => field.path[0]!));
  const keys = (space as OrderedDictSpace).order ?? [...sorted];
  return keys.flatMap((key) => declaredNames(space.spaces[key]!, [...path, key]));
}
