import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, readdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { test } from 'node:test';
import { packBundle, readBundle } from '../../dist/policy/bundle.js';
import { encodeManifest, GRAPH_FILE, SIDECAR_FILE } from '../../dist/policy/manifest.js';
import { PolicyStore } from '../../dist/policy/store.js';
import { withUploadedFiles } from '../../dist/scheduler/uploads.js';
import { graph, mlp, modelBytes, node, value, writeModel } from '../support/onnx.js';
import { folder, refusal } from './serve.js';

const write = (options, seed = 1) =>
  writeModel(join(folder(), 'policy.onnx'), mlp({ sizes: [4, 8, 2], seed }), options);
const hashOf = async (path) => (await readBundle(path)).hash;

/** A model with one weight that is kept at `location`, inside a branch. */
function keepingWeightsIn(location) {
  const weight = {
    name: 'w',
    dims: [1],
    dataType: 1,
    dataLocation: 1,
    externalData: [{ key: 'location', value: location }],
  };
  const branch = graph({ outputs: [value('z')], nodes: [node('Constant', [], 'z', { value: weight })] });
  const nodes = [node('If', ['x'], 'y', { then_branch: branch, else_branch: branch })];
  return modelBytes({ inputs: [value('x', [1], 'bool')], outputs: [value('y', [1])], nodes });
}

test("a hash does not depend on the file's name or folder", async () => {
  const path = write();
  const copy = join(folder(), 'other name.onnx');
  copyFileSync(path, copy);
  assert.match(await hashOf(path), /^[0-9a-f]{64}$/);
  assert.equal(await hashOf(copy), await hashOf(path));
});

test('two checkpoints with the same graph and different external weights have two hashes', async () => {
  const [a, b] = [1, 2].map((seed) => write({ external: true }, seed));
  assert.deepEqual(readFileSync(a), readFileSync(b));
  assert.notEqual(await hashOf(a), await hashOf(b));
});

test("a hash follows the sidecar's meaning, not its spelling", async () => {
  const hashWith = (sidecar) => hashOf(write({ sidecar }));
  const plain = await hashWith(
    'observation: {normalize: {mean: [10000], std: [0.001]}}\noutputs: {a: value, b: logits}',
  );
  const lines = [
    '\uFEFF# é',
    'outputs:',
    '  b: logits',
    '  a: value',
    'observation:',
    '  normalize: {std: 1e-3, mean: 10_000}',
  ];
  assert.equal(await hashWith(lines.join('\r\n')), plain);
  assert.equal(
    await hashWith('observation: {divide: "2", normalize: {mean: "10", std: [["1e-3"]]}}'),
    await hashWith('observation: {divide: 2, normalize: {mean: 10, std: 0.001}}'),
  );
  assert.notEqual(await hashWith('outputs: {a: value, b: logits}'), plain);
  assert.equal(await hashWith('# nothing yet'), await hashOf(write()));
});

test("all of a sidecar's faults are reported together", async () => {
  const sidecar = `
    observaton: {}
    inputs: {x: {normalise: {}, stack: {depth: 0, axis: lats}}, y: {normalize: {mean: [a], std: 1}}, z: {normalize: {mean: 0}}}
    outputs: {y: logit}`;
  const message = await refusal(readBundle(write({ sidecar })));
  for (const fault of [
    /policy\.onnx\.yaml is not valid/,
    /observaton: unknown key\. Did you mean observation\?/,
    /inputs\.x\.normalise: unknown key\. Did you mean normalize\?/,
    /inputs\.x\.stack\.depth: expected number to be >=1, but got 0/,
    /inputs\.x\.stack\.axis: expected first or last or new, but got 'lats'\. Did you mean last\?/,
    /inputs\.x\.stack\.padding: is missing; expected zeros or repeat/,
    /inputs\.y\.normalize\.mean\.0: expected number, but got 'a'/,
    /inputs\.z\.normalize: give either std or var/,
    /outputs\.y: .*Did you mean logits\?/,
  ]) {
    assert.match(message, fault);
  }
  assert.match(await refusal(readBundle(write({ sidecar: 'a: 1\n b: [' }))), /policy\.onnx\.yaml as YAML.*line 1/);
});

test('a sidecar that is empty, or under a nearly right name, is not passed over', async () => {
  const path = write();
  writeFileSync(`${path}.yaml.TXT`, 'action: {scaling: rescale}');
  assert.match(await refusal(readBundle(path)), /Rename it to .*policy\.onnx\.yaml/);
  writeFileSync(`${path}.yaml`, '');
  assert.match(await refusal(readBundle(path)), /is empty/);
});

const [RESCALE, CLIP] = ['action: {scaling: rescale}', 'action: {scaling: clip}'];

/** Reads a policy as the command does, and as the Python client and a scheduler do together. */
async function readBothWays(paths) {
  const script = `
import json, sys
from stepwell._files import files_of
from stepwell.errors import InputError
def sent(path):
    try:
        return {name: data.tobytes().hex() for name, data in files_of(path).items()}
    except InputError as error:
        return str(error)
print(json.dumps([sent(path) for path in sys.argv[1:]]))`;
  const options = { cwd: join(import.meta.dirname, '../../python'), encoding: 'utf8' };
  const sent = JSON.parse(execFileSync(process.env.STEPWELL_PYTHON ?? 'python3', ['-c', script, ...paths], options));
  const upload = async (files) => {
    if (typeof files === 'string') return files;
    const tensors = Object.entries(files).map(([name, hex]) => ({
      name,
      dtype: 'uint8',
      data: Buffer.from(hex, 'hex'),
    }));
    return withUploadedFiles(tensors, ({ hash }) => hash);
  };
  const settled = (promise) =>
    promise.catch(({ name, message }) => (assert.equal(name, 'InputError', message), message));
  return Promise.all(paths.map((path, at) => Promise.all([hashOf(path), upload(sent[at])].map(settled))));
}

/** best.onnx leads to middle.onnx, and that through a linked folder and `..` to policy.onnx. `files` go beside them. */
function linked(files) {
  const target = write({ external: true });
  const [link, middle] = [join(folder(), 'best.onnx'), join(folder(), 'middle.onnx')];
  mkdirSync(join(dirname(target), 'inner'));
  symlinkSync(join(dirname(target), 'inner'), join(dirname(middle), 'shortcut'));
  symlinkSync('shortcut/../policy.onnx', middle);
  symlinkSync(middle, link);
  const folders = { b: link, m: middle, p: target };
  for (const [name, text] of Object.entries(files))
    writeFileSync(join(dirname(folders[name[0].toLowerCase()]), name), text);
  return link;
}

test('a sidecar and weights are found along a chain of links, and a sidecar in any letter case', async () => {
  const expected = await hashOf(write({ external: true, sidecar: RESCALE }));
  const cases = [
    ...['policy.onnx.yaml', 'middle.onnx.yaml', 'best.onnx.yaml'].map((name) => ({ [name]: RESCALE })),
    ...['policy.onnx.YAML', 'policy.onnx.yml', 'best.onnx.Yml', 'Policy.ONNX.yaml'].map((name) => ({
      [name]: RESCALE,
    })),
    { 'best.onnx.yaml': RESCALE, 'policy.onnx.yml': RESCALE },
    { 'policy.onnx.yaml': RESCALE, 'Policy.onnx': 'another model', 'Policy.onnx.yaml': CLIP },
  ];
  for (const [at, hashes] of (await readBothWays(cases.map(linked))).entries())
    assert.deepEqual(hashes, [expected, expected], JSON.stringify(cases[at]));
});

test('sidecars or weights that differ are refused, and so is a misnamed sidecar beside the target', async () => {
  const cases = [
    [{ 'best.onnx.yaml': CLIP, 'policy.onnx.yaml': RESCALE }, /differ.*best\.onnx\.yaml\n.*policy\.onnx\.yaml/s],
    [{ 'policy.onnx.yaml': CLIP, 'policy.onnx.yml': RESCALE }, /differ.*onnx\.yaml\n.*onnx\.yml/s],
    [{ 'policy.YAML': RESCALE }, /looks like a sidecar/],
    [{ 'policy.onnx.yml.txt': RESCALE }, /looks like a sidecar/],
  ];
  const stale = linked({});
  writeFileSync(join(dirname(stale), 'policy.onnx.data'), Buffer.alloc(232));
  const results = await readBothWays([...cases.map(([files]) => linked(files)), stale]);
  for (const [at, messages] of results.entries())
    for (const message of messages) assert.match(message, cases[at]?.[1] ?? /differ.*onnx\.data\n.*onnx\.data/s);
});

test('files that are not models are named for what they are', async () => {
  const path = join(folder(), 'policy.onnx');
  assert.match(await refusal(readBundle(path)), /policy\.onnx does not exist/);
  assert.match(await refusal(readBundle(dirname(path))), /is a folder/);
  for (const [contents, message] of [
    ['', /is empty/],
    ['version https://git-lfs.github.com/spec/v1\noid sha256:00\n', /git lfs pull/],
    ['PK\x03\x04rest', /zip archive.*Export it to ONNX/],
    ['\x80\x02}q', /pickle/],
    ['<!DOCTYPE html>', /web page/],
    ['hello there', /not a whole ONNX model/],
  ]) {
    writeFileSync(path, contents, 'latin1');
    assert.match(await refusal(readBundle(path)), message);
  }
  truncateSync(path, 2 ** 31);
  assert.match(await refusal(readBundle(path)), /the limit is 2048 MiB/);
});

test('a model is refused wherever it was cut off', async () => {
  const path = writeModel(join(folder(), 'policy.onnx'), mlp({ sizes: [2, 2] }));
  for (let length = readFileSync(path).length - 1; length > 0; length--) {
    truncateSync(path, length);
    assert.match(await refusal(readBundle(path)), /cut off/);
  }
});

test('external weights must be there, whole, and inside the folder', async () => {
  const path = write({ external: true });
  const alone = join(folder(), 'policy.onnx');
  copyFileSync(path, alone);
  assert.match(await refusal(readBundle(alone)), /policy\.onnx\.data, which holds the weights .* does not exist/);
  symlinkSync(`${path}.data`, `${alone}.data`);
  assert.match(await refusal(readBundle(alone)), /leads out of the model's folder/);
  truncateSync(`${path}.data`, 100);
  assert.match(await refusal(readBundle(path)), /has 100 bytes, but the model needs 232/);
  for (const location of [
    '../weights',
    `${path}.data`,
    'a/../../weights',
    '..\\weights',
    'C:weights',
    GRAPH_FILE,
    '',
  ]) {
    writeFileSync(alone, keepingWeightsIn(location));
    assert.match(await refusal(readBundle(alone)), /inside the model's own folder/);
  }
});

test('a model and its weights may both be links into a cache', async () => {
  const path = write({ external: true });
  const link = join(folder(), 'policy.onnx');
  for (const ending of ['', '.data']) symlinkSync(path + ending, link + ending);
  assert.equal(await hashOf(link), await hashOf(path));
});

test('a store gives back what was put, however many put it at once', async () => {
  const dir = folder();
  mkdirSync(join(dir, 'weights'));
  const options = { external: 'weights/all.data', sidecar: { outputs: { logits: 'qValues' } } };
  const bundle = await readBundle(writeModel(join(dir, 'policy.onnx'), mlp({ sizes: [4, 8, 2] }), options));
  const storeDir = folder();
  const store = new PolicyStore(storeDir);
  assert.equal(await store.has(bundle.hash), false);
  const bytes = await buffer(packBundle(bundle));
  const byteByByte = Readable.from([...bytes].map((byte) => Buffer.of(byte)));
  await Promise.all(
    [byteByByte, packBundle(bundle), packBundle(bundle)].map((stream) => store.put(bundle.hash, stream)),
  );
  assert.equal(await store.has(bundle.hash), true);
  assert.deepEqual(readdirSync(storeDir), [bundle.hash]);
  assert.deepEqual(await buffer(store.open(bundle.hash)), bytes);
  await Promise.all([store.remove(bundle.hash), store.remove(bundle.hash)]);
  assert.deepEqual(readdirSync(storeDir), []);
});

test('a stored policy stays as it was when its source is overwritten', async () => {
  const path = write();
  const bundle = await readBundle(path);
  const store = new PolicyStore(folder());
  await store.put(bundle.hash, packBundle(bundle));
  const before = await buffer(store.open(bundle.hash));
  writeModel(path, mlp({ sizes: [4, 8, 2], seed: 2 }));
  assert.match(await refusal(store.put(bundle.hash, packBundle(bundle))), /do not match its hash/);
  assert.deepEqual(await buffer(store.open(bundle.hash)), before);
});

test('a store keeps nothing of a stream that is damaged or reaches outside itself', async () => {
  const dir = folder();
  const store = new PolicyStore(dir);
  const put = (bytes) => refusal(store.put(createHash('sha256').update(bytes).digest('hex'), Readable.from([bytes])));
  const streamOf = (graphBytes, ...more) => {
    const files = [[SIDECAR_FILE, '{}'], [GRAPH_FILE, graphBytes], ...more];
    const manifest = encodeManifest(files.map(([name, contents]) => ({ name, bytes: contents.length })));
    return Buffer.concat([manifest, ...files.map(([, contents]) => Buffer.from(contents))]);
  };
  const graphBytes = keepingWeightsIn('weights');
  const good = streamOf(graphBytes, ['weights', 'four']);
  assert.match(await put(good.subarray(0, -1)), /cut off/);
  assert.match(await put(Buffer.concat([good, Buffer.of(0)])), /longer than its manifest/);
  assert.match(await put(Buffer.from('not a bundle at all')), /does not start with a manifest/);
  assert.match(await put(streamOf('text')), /not an ONNX model/);
  assert.match(await put(streamOf(graphBytes)), /lacks the weights/);
  assert.match(await put(streamOf(graphBytes, ['../weights', 'four'])), /inside the model's own folder/);
  assert.match(await put(streamOf(graphBytes, ['weights', 'four'], ['weights/more', 'four'])), /lists a file twice/);
  assert.match(await put(streamOf(keepingWeightsIn('../weights'))), /inside the model's own folder/);
  const huge = [SIDECAR_FILE, GRAPH_FILE, 'weights'].map((name, at) => ({ name, bytes: at === 2 ? 2 ** 34 : 2 }));
  assert.match(await put(encodeManifest(huge)), /the limit is 8192 MiB/);
  assert.match(await refusal(store.has('../elsewhere')), /64 hex digits/);
  assert.deepEqual(readdirSync(dir), []);
});
