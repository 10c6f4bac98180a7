/** The ONNX file format, as far as Stepwell reads it. Fields left out of the schema pass through unchanged. */
import protobuf from 'protobufjs';
import { DTYPES, type DType } from '../core/tensors.js';

/** Every message that can hold a tensor is listed, so that no reference to an external file goes unseen. */
const SCHEMA = `
  syntax = "proto2";
  message Model {
    optional int64 irVersion = 1; optional string producerName = 2; optional Graph graph = 7;
    repeated Opset opsetImport = 8; repeated Entry metadataProps = 14; repeated Training trainingInfo = 20;
    repeated Function functions = 25;
  }
  message Opset { optional string domain = 1; optional int64 version = 2; }
  message Entry { optional string key = 1; optional string value = 2; }
  message Training { optional Graph initialization = 1; optional Graph algorithm = 2; }
  message Function { optional string name = 1; repeated Node node = 7; repeated Attribute attributeProto = 11; }
  message Graph {
    repeated Node node = 1; optional string name = 2; repeated Tensor initializer = 5; repeated Value input = 11;
    repeated Value output = 12; repeated Value valueInfo = 13; repeated Sparse sparseInitializer = 15;
  }
  message Node {
    repeated string input = 1; repeated string output = 2; optional string name = 3; optional string opType = 4;
    repeated Attribute attribute = 5; optional string domain = 7;
  }
  message Attribute {
    optional string name = 1; optional float f = 2; optional int64 i = 3; optional bytes s = 4; optional Tensor t = 5;
    optional Graph g = 6; repeated int64 ints = 8; repeated Tensor tensors = 10; repeated Graph graphs = 11;
    optional int32 type = 20; optional Sparse sparseTensor = 22; repeated Sparse sparseTensors = 23;
  }
  message Tensor {
    repeated int64 dims = 1; optional int32 dataType = 2; optional bytes floatData = 4;
    repeated int64 int64Data = 7 [packed = true]; optional string name = 8; optional bytes rawData = 9;
    repeated Entry externalData = 13; optional int32 dataLocation = 14;
  }
  message Sparse { optional Tensor values = 1; optional Tensor indices = 2; }
  message Value { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensorType = 1; }
  message TensorType { optional int32 elemType = 1; optional Shape shape = 2; }
  message Shape { repeated Dim dim = 1; }
  message Dim { optional int64 dimValue = 1; optional string dimParam = 2; }
`;

/** Read one with `Number()`. */
type Int64 = number | { toString(): string };
type Entry = { key: string; value: string };
type Sparse = { values?: OnnxTensor | null; indices?: OnnxTensor | null };

export interface OnnxTensor {
  name: string;
  dims: Int64[];
  dataType: number;
  /** Packed floats are laid out as `rawData` is, so they are never parsed one by one. */
  floatData?: Uint8Array;
  int64Data?: Int64[];
  rawData?: Uint8Array;
  externalData?: Entry[];
  dataLocation?: number;
}

export interface Attribute {
  name: string;
  type: number;
  f?: number;
  i?: Int64;
  s?: Uint8Array;
  ints?: Int64[];
  t?: OnnxTensor | null;
  g?: Graph | null;
  tensors?: OnnxTensor[];
  graphs?: Graph[];
  sparseTensor?: Sparse | null;
  sparseTensors?: Sparse[];
}

export interface Node {
  opType: string;
  input: string[];
  output: string[];
  attribute: Attribute[];
}

export interface Value {
  name: string;
  type?: {
    tensorType?: { elemType: number; shape?: { dim: { dimValue?: Int64; dimParam?: string }[] } | null } | null;
  } | null;
}

export interface Graph {
  node: Node[];
  initializer: OnnxTensor[];
  sparseInitializer: Sparse[];
  input: Value[];
  output: Value[];
  valueInfo: Value[];
}

export interface OnnxModel {
  irVersion: Int64;
  producerName: string;
  graph: Graph;
  opsetImport: { domain: string; version: Int64 }[];
  metadataProps: Entry[];
  trainingInfo: { initialization?: Graph | null; algorithm?: Graph | null }[];
  functions: { node: Node[]; attributeProto: Attribute[] }[];
}

export const ELEMENT_TYPES = {
  float32: 1,
  uint8: 2,
  int8: 3,
  uint16: 4,
  int16: 5,
  int32: 6,
  int64: 7,
  bool: 9,
  float16: 10,
  float64: 11,
  uint32: 12,
  uint64: 13,
} as const satisfies Record<DType, number>;

/** Undefined for a type that Stepwell does not carry. */
export function dtypeOfElement(type: number | undefined): DType | undefined {
  return DTYPES.find((dtype) => ELEMENT_TYPES[dtype] === type);
}

export const ATTRIBUTE_TYPES = { float: 1, int: 2, string: 3, tensor: 4, graph: 5, ints: 7 } as const;

/** A `dataLocation` that says the values are in another file. */
export const EXTERNAL = 1;

const modelType = protobuf.parse(SCHEMA).root.lookupType('Model');

/** Weights are views of `bytes`, not copies. Throws when `bytes` are not a whole model. */
export function decodeModel(bytes: Uint8Array): OnnxModel {
  const reader = protobuf.Reader.create(bytes);
  reader.discardUnknown = false;
  const model = modelType.decode(reader) as unknown as OnnxModel;
  // A file cut off between two fields still decodes, but the operator sets come after the graph.
  if (!model.graph || model.opsetImport.length === 0) throw new Error('it has no graph, or no operator set');
  return model;
}

export function encodeModel(model: Partial<OnnxModel>): Uint8Array {
  return modelType.encode(model).finish();
}

export function subgraphsOf({ attribute }: Pick<Node, 'attribute'>): Graph[] {
  return attribute.flatMap(({ g, graphs = [] }) => (g ? [g, ...graphs] : graphs));
}

/** A graph and all those inside it. */
export function graphsIn(graph: Graph): Graph[] {
  return [graph, ...graph.node.flatMap(subgraphsOf).flatMap(graphsIn)];
}

/** Every tensor in a model, wherever it is kept. */
export function tensorsIn({ graph, functions, trainingInfo }: OnnxModel): OnnxTensor[] {
  const outside = functions.flatMap(({ node, attributeProto }) => [...node, { attribute: attributeProto }]);
  const training = trainingInfo.flatMap(({ initialization, algorithm }) => [initialization, algorithm]);
  const graphs = [graph, ...training, ...outside.flatMap(subgraphsOf)].flatMap((top) => (top ? graphsIn(top) : []));
  const attributes = [...outside, ...graphs.flatMap(({ node }) => node)].flatMap(({ attribute }) => attribute);
  const sparse = [
    ...graphs.flatMap(({ sparseInitializer }) => sparseInitializer),
    ...attributes.flatMap(({ sparseTensor, sparseTensors = [] }) => [sparseTensor, ...sparseTensors]),
  ];
  return [
    ...graphs.flatMap(({ initializer }) => initializer),
    ...attributes.flatMap(({ t, tensors = [] }) => [t, ...tensors]),
    ...sparse.flatMap((parts) => [parts?.values, parts?.indices]),
  ].filter((tensor) => !!tensor);
}

/** The files that hold a model's weights, as it spells them, each with the least size that it must have. */
export function externalFilesOf(model: OnnxModel): Map<string, number> {
  const files = new Map<string, number>();
  for (const { externalData = [] } of tensorsIn(model)) {
    const number = (name: string): number => Number(externalData.findLast(({ key }) => key === name)?.value ?? 0);
    for (const { key, value } of externalData) {
      if (key === 'location') files.set(value, Math.max(files.get(value) ?? 0, number('offset') + number('length')));
    }
  }
  return files;
}
