/** What `pbjs` generates from onnx.proto. onnx.ts has the types of the messages. */
import type { Reader, Writer } from 'protobufjs/minimal.js';

export const Model: {
  decode(reader: Reader): object;
  encode(message: object): Writer;
};
