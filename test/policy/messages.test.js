import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import protobuf from 'protobufjs';
import { globSync } from 'tinyglobby';
import { decodeModel, encodeModel } from '../../dist/policy/onnx.js';
import { graph, modelBytes, node } from '../support/onnx.js';

/** Some of ONNX's fields, of which Stepwell's schema has only the structure and `dims`. */
const Fuller = protobuf
  .parse(
    `syntax = "proto2";
    message Model { optional Graph graph = 7; repeated Opset opsets = 8; optional string doc = 6; }
    message Opset { optional int64 version = 2; }
    message Graph { repeated Tensor weights = 5; optional string doc = 10; }
    message Tensor { repeated int64 dims = 1 [packed = true]; repeated float floats = 4; repeated double doubles = 10; }`,
  )
  .root.lookupType('Model');
const bytesOf = (model) => Fuller.encode(model).finish();
const rewritten = (bytes) => Fuller.toObject(Fuller.decode(encodeModel(decodeModel(bytes))), { longs: Number });

test('fields that the schema leaves out are written again, at every depth', () => {
  const weights = [{ dims: [0, -1, 2 ** 40], floats: [1.5, 2], doubles: [0.1] }];
  const model = { graph: { weights, doc: 'ä graph' }, opsets: [{ version: 17 }], doc: 'a model' };
  assert.deepEqual(rewritten(bytesOf(model)), model);
});

test('a graph that comes twice is merged, so that its first half cannot hide', () => {
  const half = (length) => bytesOf({ graph: { weights: [{ dims: [length] }] }, opsets: [{}] });
  assert.deepEqual(rewritten(Buffer.concat([half(1), half(2)])).graph.weights, [{ dims: [1] }, { dims: [2] }]);
});

test('endless nesting is refused', () => {
  const wrapped = (field, bytes) =>
    protobuf.Writer.create()
      .uint32((field << 3) | 2)
      .bytes(bytes)
      .finish();
  const shallow = modelBytes({
    outputs: [],
    nodes: [node('If', [], 'y', { body: graph({ outputs: [], nodes: [] }) })],
  });
  let inner = new Uint8Array();
  for (let depth = 0; depth < 200; depth++) inner = wrapped(1, wrapped(5, wrapped(6, inner)));
  assert.equal(decodeModel(shallow).graph.node.length, 1);
  assert.throws(() => decodeModel(Buffer.concat([shallow, wrapped(7, inner)])), /depth/);
});

test("exporters' files keep every value when they are written again", () => {
  const paths = globSync('../exporters/recorded/*.onnx', { cwd: import.meta.dirname, absolute: true });
  assert.ok(paths.length > 0);
  for (const path of paths) {
    const bytes = readFileSync(path);
    const model = decodeModel(bytes);
    assert.deepEqual(decodeModel(encodeModel(model)), model, path);
    // Only a packed list of integers takes another length when it is written again.
    assert.ok(encodeModel(model).length >= bytes.length, path);
  }
});
