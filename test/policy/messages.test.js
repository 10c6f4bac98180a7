import assert from 'node:assert/strict';
import { globSync } from 'tinyglobby';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import protobuf from 'protobufjs';
import { Messages } from '../../dist/policy/messages.js';
import { decodeModel, encodeModel } from '../../dist/policy/onnx.js';

const messages = new Messages({
  Tree: {
    1: ['name', 'string'],
    2: ['sizes', 'int64', 'list'],
    3: ['left', 'Tree'],
    4: ['others', 'Tree', 'list'],
    5: ['weight', 'float'],
    6: ['data', 'bytes'],
    7: ['kind', 'int32'],
  },
});

/** The same message for protobufjs's own codec, with a field that the table leaves out. */
function reference(packed) {
  const schema = `syntax = "proto2"; message Tree {
    optional string name = 1; repeated int64 sizes = 2 [packed = ${packed}]; optional Tree left = 3;
    repeated Tree others = 4; optional float weight = 5; optional bytes data = 6; optional int32 kind = 7;
    optional double extra = 9;
  }`;
  return protobuf.parse(schema).root.lookupType('Tree');
}

const TREE = {
  name: 'näme',
  sizes: [0, -1, 2 ** 40],
  left: { kind: 0, extra: 0.1 },
  others: [{}, { weight: 1.5, kind: -3 }],
  data: Buffer.from([1, 2, 3]),
};
const plain = reference(false);
const bytesOf = (tree, type = plain) => type.encode(tree).finish();
const rewritten = (bytes) => messages.encode('Tree', messages.decode('Tree', bytes));

test('messages are read and written as protobufjs does from a schema, unknown fields included', () => {
  for (const packed of [false, true]) {
    const bytes = bytesOf(TREE, reference(packed));
    const { name, sizes, left, others, data } = messages.decode('Tree', bytes);
    assert.deepEqual([name, sizes.map(Number), others[1].weight, data], [TREE.name, TREE.sizes, 1.5, TREE.data]);
    assert.deepEqual([left.name, left.sizes, left.left, left.weight, left.data.length], ['', [], null, 0, 0]);
    assert.deepEqual(rewritten(bytes), bytesOf(TREE));
  }
});

test('a message that comes twice is merged, so that its first half cannot hide', () => {
  const bytes = Buffer.concat([bytesOf({ left: { name: 'a', sizes: [1] } }), bytesOf({ left: { sizes: [2] } })]);
  assert.deepEqual(rewritten(bytes), bytesOf({ left: { name: 'a', sizes: [1, 2] } }));
});

test('a message that is cut off is refused exactly where protobufjs refuses it', () => {
  const bytes = bytesOf(TREE, reference(true));
  const succeeds = (decode) => {
    try {
      return !!decode();
    } catch {
      return false;
    }
  };
  const cuts = Array.from(bytes, (_, length) => bytes.subarray(0, length));
  assert.deepEqual(
    cuts.map((cut) => succeeds(() => messages.decode('Tree', cut))),
    cuts.map((cut) => succeeds(() => plain.decode(cut))),
  );
});

test('endless nesting is refused', () => {
  let tree = {};
  for (let depth = 0; depth < 200; depth++) tree = { left: tree };
  assert.throws(() => messages.decode('Tree', messages.encode('Tree', tree)), /nested too deeply/);
});

test("exporters' files keep every value when they are written again", () => {
  const paths = globSync('../exporters/recorded/*.onnx', { cwd: import.meta.dirname, absolute: true });
  assert.ok(paths.length > 0);
  for (const path of paths) {
    const model = decodeModel(readFileSync(path));
    assert.deepEqual(decodeModel(encodeModel(model)), model, path);
  }
});
