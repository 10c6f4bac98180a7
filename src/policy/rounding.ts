import type { PolicyDescription } from './description.js';
import type { Head } from './heads.js';

/** A note for each integer box whose actions come from the policy as fractions. */
export function roundingNotes({ outputs }: PolicyDescription, heads: readonly Head[]): string[] {
  return heads.flatMap((head) => {
    const { name, dtype } = head.field;
    if (head.kind !== 'continuous' || dtype.startsWith('float')) return [];
    const output = outputs.find((each) => each.name === head.span.output)!;
    const whole = !output.dtype.startsWith('float') || output.ending === 'whole';
    if (whole && !head.sample && head.scaling === 'clip') return [];
    return (
      `The action${name ? `'s ${name}` : ''} is a box of ${dtype}, so the values of the output ${output.name} are ` +
      'rounded to the nearest whole number.'
    );
  });
}
