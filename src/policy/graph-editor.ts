import { TENSOR_ARRAYS, type DType } from '../core/tensors.js';
import { ATTRIBUTE_TYPES, ELEMENT_TYPES, graphsIn, type Graph, type Node } from './onnx.js';

/** Writes new nodes for a graph. They collect in `pending` until the caller puts them in their place. */
export class GraphEditor {
  readonly pending: Node[] = [];
  /** The nodes that count the batch's rows, once any are needed. They go first in the graph. */
  readonly counting: Node[] = [];
  #names = 0;

  /** `input` is a served input, whose first axis tells the number of rows. */
  constructor(
    private readonly graph: Graph,
    private readonly input: string,
  ) {}

  /** Returns the name of the node's output. */
  add(opType: string, input: string[], attributes: Record<string, number | number[]> = {}): string {
    const attribute = Object.entries(attributes).map(([name, value]) =>
      Array.isArray(value)
        ? { name, type: ATTRIBUTE_TYPES.ints, ints: value }
        : { name, type: ATTRIBUTE_TYPES.int, i: value },
    );
    const output = this.#newName();
    this.pending.push({ opType, input, output: [output], attribute });
    return output;
  }

  cast(value: string, from: DType, to: DType): string {
    return from === to ? value : this.add('Cast', [value], { to: ELEMENT_TYPES[to] });
  }

  /** Cuts an axis down to its first entry. */
  first(value: string, axis: number): string {
    return this.add('Gather', [value, this.shape([0])], { axis });
  }

  scalar(value: number, dtype: 'float32' | 'float64'): string {
    return this.#constant([], dtype, TENSOR_ARRAYS[dtype].of(value).buffer);
  }

  /** A shape, in which `rows` stands for the number of rows in the batch. */
  shape(lengths: readonly (number | 'rows')[]): string {
    const fixed = (values: number[]): string =>
      this.#constant([values.length], 'int64', BigInt64Array.from(values, BigInt).buffer);
    if (lengths.every((length) => length !== 'rows')) return fixed([...lengths]);
    if (this.counting.length === 0) {
      this.add('Gather', [this.add('Shape', [this.input]), fixed([0])]);
      this.counting.push(...this.pending.splice(-2));
    }
    const rows = this.counting[1]!.output[0]!;
    const parts = lengths.map((length) => (length === 'rows' ? rows : fixed([length])));
    return this.add('Concat', parts, { axis: 0 });
  }

  /** A target for `Reshape`. It can work the rows out by itself, which saves three nodes, if all else is known. */
  target(lengths: readonly (number | 'rows')[]): string {
    return this.shape(lengths.includes(-1) ? lengths : lengths.map((length) => (length === 'rows' ? -1 : length)));
  }

  /** Gives values new names everywhere but in the graph's own lists of inputs and outputs. */
  rename(names: ReadonlyMap<string, string>): void {
    const renamed = (name: string): string => names.get(name) ?? name;
    for (const part of graphsIn(this.graph)) {
      for (const node of part.node) {
        node.input = node.input.map(renamed);
        node.output = node.output.map(renamed);
      }
      const declared = part === this.graph ? [] : [...part.input, ...part.output];
      for (const value of [...part.initializer, ...part.valueInfo, ...declared]) value.name = renamed(value.name);
    }
  }

  #constant(dims: number[], dtype: DType, values: ArrayBufferLike): string {
    const name = this.#newName();
    this.graph.initializer.push({ name, dims, dataType: ELEMENT_TYPES[dtype], rawData: new Uint8Array(values) });
    return name;
  }

  #newName(): string {
    return `stepwell/${this.#names++}`;
  }
}
