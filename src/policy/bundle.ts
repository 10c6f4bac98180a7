/** A user's policy file, with its external weights and its sidecar. */
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { open, readFile, realpath, stat } from 'node:fs/promises';
import { basename, dirname, join, sep } from 'node:path';
import { Readable } from 'node:stream';
import { InputError, messageOf } from '../core/errors.js';
import { sortedJson } from '../core/json.js';
import { didYouMeanFile } from '../core/suggest.js';
import {
  checkSize,
  encodeManifest,
  GRAPH_FILE,
  MAX_BUNDLE_BYTES,
  MAX_GRAPH_BYTES,
  MAX_SIDECAR_BYTES,
  SIDECAR_FILE,
  totalBytes,
  weightsName,
  type ManifestFile,
} from './manifest.js';
import { aliasesOf, namedAfter } from './neighbours.js';
import { decodeModel, externalFilesOf, type OnnxModel } from './onnx.js';

export interface Bundle {
  /** Hex SHA-256 of the model, its external weights and the sidecar's meaning, whatever the model's file is called. */
  hash: string;
  /** Set when the model has a sidecar. */
  sidecarPath?: string;
  /** The sidecar's meaning, as JSON with sorted keys. */
  sidecar: string;
  /** The graph and its weights. */
  files: (ManifestFile & { path: string })[];
}

const CHUNK_BYTES = 2 ** 20;
const EXPORT_IT = 'Export it to ONNX first, for example with stepwell.export from the Python package.';

/** What people pass by mistake, by how the file starts. */
const MISTAKES: [RegExp, string][] = [
  [/^$/, 'is empty. Export or copy it again.'],
  [/^version https:\/\/git-lfs/, 'is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`.'],
  // eslint-disable-next-line no-control-regex
  [/^PK\x03\x04/, `is a zip archive, as Stable-Baselines3 (.zip) and PyTorch (.pt) save them. ${EXPORT_IT}`],
  // eslint-disable-next-line no-control-regex
  [/^\x80[\x02-\x05]/, `is a Python pickle. ${EXPORT_IT}`],
  [/^\s*<(!doctype|html)/i, 'is a web page. Download the raw file instead.'],
  [/^.{8}\{"/s, `holds weights in the safetensors format, with no graph. ${EXPORT_IT}`],
];

/** @throws InputError when a file is missing, damaged, too large, or not what it should be. */
export async function readBundle(path: string): Promise<Bundle> {
  const nearest = existsSync(path) ? '' : didYouMeanFile(path, ['random']).trim();
  const bytes = await sizeOfFile(path, `The policy ${path}`, nearest || 'Give the path of an .onnx file, or `random`.');
  await refuseMistakes(path, `The policy ${path}`, MISTAKES);
  checkSize(`The policy ${path}, without external weights,`, bytes, MAX_GRAPH_BYTES);
  const aliases = await aliasesOf(path);
  const files = [{ name: GRAPH_FILE, bytes, path }, ...(await findWeights(aliases, await readGraph(path)))];
  checkSize(`The policy ${path}`, totalBytes(files), MAX_BUNDLE_BYTES);

  const contents = { ...(await readSidecar(aliases)), files };
  return { hash: await hashOf(chunksOf(contents)), ...contents };
}

async function hashOf(chunks: AsyncIterable<Buffer>): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest('hex');
}

/** The stream that a `PolicyStore` takes; see manifest.ts. */
export function packBundle(bundle: Bundle): Readable {
  return Readable.from(chunksOf(bundle), { objectMode: false });
}

async function* chunksOf({ sidecar, files }: Omit<Bundle, 'hash'>): AsyncGenerator<Buffer> {
  yield encodeManifest([{ name: SIDECAR_FILE, bytes: Buffer.byteLength(sidecar) }, ...files]);
  yield Buffer.from(sidecar);
  for (const { path, bytes } of files) {
    // Setting up a stream takes longer than reading a small model.
    if (bytes <= CHUNK_BYTES) yield await readFile(path);
    else yield* createReadStream(path, { highWaterMark: CHUNK_BYTES });
  }
}

async function sizeOfFile(path: string, what: string, fix: string): Promise<number> {
  const stats = await stat(path).catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === 'ENOENT' ? 'does not exist' : `cannot be read (${error.code})`;
    throw new InputError(`${what} ${cause}. ${fix}`);
  });
  if (!stats.isFile()) throw new InputError(`${what} is ${stats.isDirectory() ? 'a folder' : 'not a file'}. ${fix}`);
  return stats.size;
}

async function refuseMistakes(path: string, what: string, mistakes: typeof MISTAKES): Promise<void> {
  const file = await open(path).catch((error: NodeJS.ErrnoException) => {
    throw new InputError(`${what} cannot be read (${error.code}). Check its permissions.`);
  });
  const { buffer, bytesRead } = await file.read(Buffer.alloc(64)).finally(() => file.close());
  const mistake = mistakes.find(([start]) => start.test(buffer.toString('latin1', 0, bytesRead)));
  if (mistake) throw new InputError(`${what} ${mistake[1]}`);
}

async function readGraph(path: string): Promise<OnnxModel> {
  const bytes = await readFile(path);
  try {
    return decodeModel(bytes);
  } catch (error) {
    throw new InputError(
      `The policy ${path} is not a whole ONNX model (${messageOf(error)}). It is another kind of file, or it was ` +
        `cut off after ${bytes.length} bytes. Export or copy it again.`,
    );
  }
}

async function findWeights(aliases: readonly string[], model: OnnxModel): Promise<Bundle['files']> {
  // Caches of models make both files links into one other folder.
  const folders = await Promise.all(aliases.map((alias) => realpath(dirname(alias))));
  const files = new Map<string, Bundle['files'][number]>();
  for (const [location, leastBytes] of externalFilesOf(model)) {
    const name = weightsName(location);
    const places = aliases.map((alias) => join(dirname(alias), name));
    const [path = places.at(-1)!, ...others] = places.filter(existsSync);
    const what = `The file ${path}, which holds the weights of ${basename(aliases[0]!)},`;
    const bytes = await sizeOfFile(path, what, 'Copy it there, under that name, from where the model was exported.');
    const target = await realpath(path);
    if (!folders.some((folder) => target.startsWith(join(folder, sep)))) {
      throw new InputError(`${what} is a link that leads out of the model's folder. Replace it with a copy.`);
    }
    await refuseMistakes(path, what, MISTAKES.slice(1, 2));
    if (bytes < leastBytes) {
      throw new InputError(
        `${what} has ${bytes} bytes, but the model needs ${leastBytes}. It was cut off, or belongs to another model. ` +
          'Copy it again.',
      );
    }
    for (const other of others) {
      if ((await realpath(other)) === target) continue;
      await sizeOfFile(other, other, 'Move it away.');
      const [ours, theirs] = await Promise.all([path, other].map((file) => hashOf(createReadStream(file))));
      if (ours !== theirs) throw disagreement(aliases, 'files of weights', path, other);
    }
    files.set(name, { name, bytes, path });
  }
  return [...files.values()];
}

/** A model may have several, by several spellings or beside several links, so long as they all mean the same. */
async function readSidecar(aliases: readonly string[]): Promise<Pick<Bundle, 'sidecar' | 'sidecarPath'>> {
  const paths = await namedAfter(aliases, ['.yaml', '.yml']);
  if (paths.length === 0) await refuseMisnamedSidecar(aliases);
  const meanings: string[] = [];
  for (const path of paths) {
    const what = `The sidecar ${path}`;
    const bytes = await sizeOfFile(path, what, 'It should be a YAML file.');
    if (bytes === 0)
      throw new InputError(`${what} is empty, as a failed write leaves a file. Write it again, or delete it.`);
    checkSize(what, bytes, MAX_SIDECAR_BYTES);
    meanings.push(sortedJson(await readSettings(path)));
    if (meanings.at(-1) !== meanings[0]) throw disagreement(aliases, 'sidecars', paths[0]!, path);
  }
  return { sidecar: meanings[0] ?? '{}', sidecarPath: paths[0] };
}

function disagreement(aliases: readonly string[], what: string, one: string, other: string): InputError {
  const copy = aliases.length > 1 ? '\nIf both are to stay, replace the link with a copy of the model.' : '';
  return new InputError(`The policy ${aliases[0]} has two ${what} that differ. Keep one:\n  ${one}\n  ${other}${copy}`);
}

/** Running without a sidecar that was meant to be read would be silently wrong. */
async function refuseMisnamedSidecar(aliases: readonly string[]): Promise<void> {
  for (const model of aliases) {
    const misnamed = await namedAfter([model], ['.yaml.txt', '.yml.txt']);
    // These could as well be a job file or a training configuration, so their contents decide.
    const stem = model.replace(/\.onnx$/i, '');
    for (const path of [...(await namedAfter([stem], ['.yaml', '.yml'])), ...(await namedAfter([model], ['.json']))]) {
      if (Object.keys(await readSettings(path).catch(() => ({}))).length > 0) misnamed.push(path);
    }
    if (misnamed[0]) throw new InputError(`${misnamed[0]} looks like a sidecar. Rename it to ${model}.yaml.`);
  }
}

async function readSettings(path: string): Promise<object> {
  const [{ readYamlFile }, { parseSidecar }] = await Promise.all([
    import('../core/yaml-file.js'),
    import('./sidecar.js'),
  ]);
  return parseSidecar(await readYamlFile(path, 'sidecar'), `The sidecar ${path}`);
}
