import { readFile } from 'node:fs/promises';
import { parse, type ScalarTag } from 'yaml';
import { InputError, messageOf } from './errors.js';
import { didYouMeanFile } from './suggest.js';

/** YAML 1.2 reads `10_000` as text, though people who write Python mean a number. */
const groupedNumber: ScalarTag = {
  tag: 'tag:yaml.org,2002:float',
  default: true,
  test: /^[-+]?\d+(_\d+)+(\.[\d_]*)?([eE][-+]?\d+)?$/,
  resolve: (text) => Number(text.replaceAll('_', '')),
};

/** Python's YAML reads these as booleans. As text, a `no` would reach an environment as a true value. */
const yesOrNo: ScalarTag = {
  tag: 'tag:yaml.org,2002:bool',
  default: true,
  test: /^(yes|no)$/i,
  resolve: (text) => text.toLowerCase() === 'yes',
};

/**
 * What a UTF-8 file of YAML (or JSON) holds: `null` when it is empty. `what` names it in messages, as in `job file`.
 *
 * @throws InputError when it cannot be read or parsed.
 */
export async function readYamlFile(path: string, what: string): Promise<unknown> {
  try {
    const text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path));
    // The parser takes a lone carriage return for part of a line, so a comment at the top would swallow the file.
    return parse(text.replace(/\r\n?/g, '\n'), {
      customTags: [groupedNumber, yesOrNo],
      merge: true,
      logLevel: 'error',
    });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') {
      throw new InputError(`The ${what} ${path} does not exist.${didYouMeanFile(path)}`);
    }
    throw new InputError(`Cannot read the ${what} ${path} as YAML in UTF-8: ${messageOf(error).trim()}`);
  }
}
