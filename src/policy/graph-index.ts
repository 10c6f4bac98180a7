/** Answers questions about how values flow through a graph. ONNX lists nodes after those that feed them. */
import { ELEMENT_TYPES, graphsIn, subgraphsOf, type Graph, type Node, type OnnxTensor, type Value } from './onnx.js';

/** A declared axis: its length, or the name of a free one. */
export type Axis = number | string;

const RANDOM_OPS = /^(Random(Normal|Uniform)(Like)?|Multinomial|Bernoulli)$/;
export const RECURRENT_OPS = new Set(['LSTM', 'GRU', 'RNN']);
/** These keep their first input's values, and their order. */
export const RESHAPING_OPS = new Set(['Identity', 'Cast', 'Reshape', 'Flatten', 'Squeeze', 'Unsqueeze', 'Expand']);

export class GraphIndex {
  /** The values that depend on an input, be it only on its shape. */
  readonly fromInputs: Set<string>;
  /** The values that depend on an input's numbers. */
  readonly fromData: Set<string>;
  readonly random = new Set<string>();
  /** All nodes, those of a subgraph before the node that holds it. */
  readonly nodes: Node[] = [];
  readonly #producers = new Map<string, Node>();
  readonly #consumers = new Map<string, Node[]>();
  readonly #constants = new Map<string, OnnxTensor>();

  constructor(readonly graph: Graph) {
    this.fromInputs = new Set(inputsOf(graph).map(({ name }) => name));
    this.fromData = new Set(this.fromInputs);
    for (const tensor of graphsIn(graph).flatMap(({ initializer }) => initializer)) {
      this.#constants.set(tensor.name, tensor);
    }
    graph.node.forEach((node) => this.#add(node));
  }

  producerOf(name: string): Node | undefined {
    return this.#producers.get(name);
  }

  consumersOf(name: string): readonly Node[] {
    return this.#consumers.get(name) ?? [];
  }

  constantOf(name: string | undefined): OnnxTensor | undefined {
    return this.#constants.get(name ?? '');
  }

  /** The values of an int64 or float32 constant that is kept in the graph's own file. */
  numbersOf(name: string | undefined): number[] | undefined {
    const tensor = this.constantOf(name);
    if (!tensor || tensor.dataLocation) return undefined;
    // Copied, since weights lie at any alignment.
    const { buffer } = Uint8Array.from((tensor.rawData?.length ? tensor.rawData : tensor.floatData) ?? []);
    if (tensor.dataType === ELEMENT_TYPES.float32) return [...new Float32Array(buffer)];
    if (tensor.dataType !== ELEMENT_TYPES.int64) return undefined;
    return [...(tensor.int64Data ?? []), ...new BigInt64Array(buffer)].map(Number);
  }

  /** A list that older operator sets give as an attribute, and newer ones as the second input. */
  listOf(node: Node, attribute: string): number[] | undefined {
    return integersOf(node, attribute) ?? this.numbersOf(node.input[1]);
  }

  /** The value that `name` is a reshaped or cast copy of. */
  originOf(name: string): string {
    let node;
    while ((node = this.producerOf(name)) && RESHAPING_OPS.has(node.opType)) name = node.input[0]!;
    return name;
  }

  /** `name` and the values that it is computed from, going back only through nodes that pass `through`. */
  ancestorsOf(name: string, through: (node: Node) => boolean = () => true): Set<string> {
    const found = new Set([name]);
    for (const value of found) {
      const node = this.producerOf(value);
      if (node && through(node)) readsOf(node).forEach((read) => found.add(read));
    }
    return found;
  }

  #add(node: Node): void {
    for (const body of subgraphsOf(node)) {
      // A loop's first two inputs are its counter and its condition.
      const carried = body.input.slice(node.opType === 'Loop' ? 2 : 0);
      for (const set of [this.fromInputs, this.fromData]) {
        if (node.input.some((name) => set.has(name))) carried.forEach(({ name }) => set.add(name));
      }
      body.node.forEach((inner) => this.#add(inner));
    }
    this.nodes.push(node);
    const reads = readsOf(node);
    for (const name of reads) {
      if (!this.#consumers.has(name)) this.#consumers.set(name, []);
      this.#consumers.get(name)!.push(node);
    }
    const readsFrom = (set: Set<string>): boolean => reads.some((name) => set.has(name));
    const keepsData = node.opType !== 'Shape' && node.opType !== 'Size';
    const drops = node.opType === 'Dropout' && this.constantOf(node.input[2])?.rawData?.[0] === 1;
    for (const name of node.output.filter(Boolean)) {
      this.#producers.set(name, node);
      if (readsFrom(this.fromInputs)) this.fromInputs.add(name);
      if (keepsData && readsFrom(this.fromData)) this.fromData.add(name);
      if (RANDOM_OPS.test(node.opType) || drops || (keepsData && readsFrom(this.random))) this.random.add(name);
    }
    const constant = node.opType === 'Identity' ? this.constantOf(node.input[0]) : constantIn(node);
    if (constant) this.#constants.set(node.output[0]!, constant);
  }
}

/** A node's inputs, and the results of its subgraphs. */
function readsOf(node: Node): string[] {
  return [...node.input, ...subgraphsOf(node).flatMap(({ output }) => output.map(({ name }) => name))].filter(Boolean);
}

function constantIn(node: Node): OnnxTensor | undefined {
  if (node.opType !== 'Constant') return undefined;
  const list = integersOf(node, 'value_ints');
  if (list) return { name: '', dims: [list.length], dataType: ELEMENT_TYPES.int64, int64Data: list };
  return node.attribute[0]?.t ?? undefined;
}

export function integerOf(node: Node, name: string): number | undefined {
  const attribute = node.attribute.find((candidate) => candidate.name === name);
  return attribute && Number(attribute.i);
}

export function integersOf(node: Node, name: string): number[] | undefined {
  return node.attribute.find((candidate) => candidate.name === name)?.ints?.map(Number);
}

/** The inputs that must be fed. Some exporters list the weights among them too. */
export function inputsOf({ input, initializer }: Graph): Value[] {
  const weights = new Set(initializer.map(({ name }) => name));
  return input.filter(({ name }) => !weights.has(name));
}

/** Undefined when not even the rank is declared. */
export function axesOf({ type }: Value): Axis[] | undefined {
  return type?.tensorType?.shape?.dim.map(({ dimValue, dimParam }) =>
    Number(dimValue) > 0 ? Number(dimValue) : dimParam || '?',
  );
}

/** An input's axis of length 0, or -1. ML-Agents declares such a mask and memory for a policy that has neither. */
export function emptyAxisOf({ type }: Value): number {
  const dims = type?.tensorType?.shape?.dim ?? [];
  const axis = dims.findIndex((dim) => Object.hasOwn(dim, 'dimValue') && Number(dim.dimValue) === 0);
  // Old exporters write 0 for a batch axis that is free.
  return axis === 0 && dims.length > 1 ? -1 : axis;
}

export const isEmpty = (input: Value): boolean => emptyAxisOf(input) >= 0;
