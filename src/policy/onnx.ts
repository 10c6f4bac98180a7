/** Reads and writes ONNX files, by the messages of onnx.proto. */
import protobuf from 'protobufjs/minimal.js';
import { DTYPES, type DType } from '../core/tensors.js';
import { Model } from './messages.js';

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

/** Weights are views of `bytes`, not copies. Throws when `bytes` are not a whole model. */
export function decodeModel(bytes: Uint8Array): OnnxModel {
  const reader = Object.assign(protobuf.Reader.create(bytes), { discardUnknown: false });
  const model = Model.decode(reader) as OnnxModel;
  // A file cut off between two fields still decodes, but the operator sets come after the graph.
  if (!model.graph || model.opsetImport.length === 0) throw new Error('it has no graph, or no operator set');
  return model;
}

export function encodeModel(model: Partial<OnnxModel>): Uint8Array {
  return Model.encode(model).finish();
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
