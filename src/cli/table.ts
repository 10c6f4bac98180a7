import Table from 'cli-table3';
import { plain } from './output.js';

const BORDERS = ['top', 'bottom'].flatMap((edge) => [edge, `${edge}-mid`, `${edge}-left`, `${edge}-right`]);
const NO_BORDERS = Object.fromEntries(
  [...BORDERS, 'left', 'left-mid', 'mid', 'mid-mid', 'right', 'right-mid'].map((name) => [name, '']),
);

/** Aligned columns: the first `textColumns` to the left, and the rest, which hold numbers, to the right. */
export function table(head: string[], rows: string[][], textColumns = 1): string {
  const grid = new Table({
    head: head.map(plain),
    colAligns: head.map((_, column) => (column < textColumns ? 'left' : 'right')),
    chars: { ...NO_BORDERS, middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  grid.push(...rows.map((row) => row.map(plain)));
  return `${grid.toString()}\n`;
}
