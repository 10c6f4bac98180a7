/** Where a graph keeps its rows, and how one that was exported for a fixed number is made to take any. */
import type { GraphEditor } from './graph-editor.js';
import { integerOf, integersOf, RECURRENT_OPS, type GraphIndex } from './graph-index.js';
import { graphsIn, subgraphsOf, type Node } from './onnx.js';

/**
 * The axis on which each value's rows must lie for the nodes that read it, where they tell. In a file exported for one
 * row every axis of length 1 looks alike, but an LSTM reads rows on axis 1 and a dense layer on axis 0.
 */
export function wantedRowAxes(index: GraphIndex): Map<string, number> {
  const wanted = new Map<string, number>();
  for (const node of index.nodes.toReversed()) {
    const after = node.output.map((name) => wanted.get(name)).find((axis) => axis !== undefined);
    node.input.forEach((name, position) => {
      const axis = axisBefore(index, node, position, after);
      if (axis !== undefined && axis >= 0) wanted.set(name, axis);
    });
  }
  return wanted;
}

function axisBefore(index: GraphIndex, node: Node, position: number, after: number | undefined): number | undefined {
  if (RECURRENT_OPS.has(node.opType)) return position === 4 || integerOf(node, 'layout') === 1 ? 0 : 1;
  const withoutAxes = (removed: readonly number[]): number =>
    removed.toSorted((a, b) => a - b).reduce((axis, gone) => (gone >= 0 && gone <= axis ? axis + 1 : axis), after ?? 0);
  switch (node.opType) {
    case 'Gemm':
    case 'Conv':
    case 'Flatten':
      return 0;
    case 'Reshape':
    case 'Shape':
      return undefined;
    case 'Transpose':
      return after === undefined ? undefined : integersOf(node, 'perm')?.[after];
    case 'Squeeze':
      return withoutAxes(index.listOf(node, 'axes') ?? []);
    case 'Gather':
      if (position > 0) return undefined;
      return index.constantOf(node.input[1])?.dims.length === 0 ? withoutAxes([integerOf(node, 'axis') ?? 0]) : after;
    case 'Unsqueeze': {
      const added = index.listOf(node, 'axes') ?? [];
      if (after === undefined || added.includes(after)) return undefined;
      return after - added.filter((axis) => axis >= 0 && axis < after).length;
    }
    default:
      return after;
  }
}

/** Whether a value went through a `squeeze` that takes the row axis out when there is one row. */
export function mayLoseRows(index: GraphIndex, name: string): boolean {
  const squeezesRows = (node: Node | undefined): boolean => {
    if (node?.opType !== 'Squeeze') return false;
    const axes = index.listOf(node, 'axes');
    return index.fromData.has(node.input[0]!) && (!axes?.length || axes.includes(0));
  };
  const beyondLayers = ({ opType }: Node): boolean => !/^(Gemm|MatMul|Conv|LSTM|GRU|RNN|Shape|ArgMax)$/.test(opType);
  return [...index.ancestorsOf(name, beyondLayers)].some((value) => squeezesRows(index.producerOf(value)));
}

/** Why rows cannot share a pass, where the graph shows it. A test on sample rows could miss a branch seldom taken. */
export function whyUnbatchable({ nodes, fromData }: GraphIndex): string | undefined {
  const onData = (name = ''): boolean => fromData.has(name);
  const branch = nodes.find((node) => {
    if (node.opType !== 'Loop') return node.opType === 'If' && onData(node.input[0]);
    return [...node.input.slice(0, 2), subgraphsOf(node)[0]?.output[0]?.name].some(onData);
  });
  if (branch) return `the graph branches on its data (${branch.opType})`;
  const reducesAll = (node: Node): boolean =>
    node.opType.startsWith('Reduce') &&
    !node.input[1] &&
    !integersOf(node, 'axes')?.length &&
    !integerOf(node, 'noop_with_empty_axes');
  const mixer = nodes.find(
    (node) => (reducesAll(node) || node.opType === 'DynamicQuantizeLinear') && onData(node.input[0]),
  );
  return mixer && `the graph mixes the rows of a batch (${mixer.opType})`;
}

/**
 * Frees what an exporter fixed for `fixedRows`. Nothing here is sure to be right: the result is to be checked against the
 * original. `rowless` names the inputs and outputs that were declared with no row axis.
 */
export function widen(index: GraphIndex, editor: GraphEditor, rowless: ReadonlySet<string>, fixedRows: number): void {
  const { graph } = index;
  const wanted = wantedRowAxes(index);
  const onRowAxis = (node: Node, opType: string): boolean =>
    node.opType === opType && index.listOf(node, 'axes')?.join() === '0';
  const addsRows = (node: Node): boolean => onRowAxis(node, 'Unsqueeze') && rowless.has(index.originOf(node.input[0]!));
  const neverHasRows = graph.input.some(({ name }) => rowless.has(name)) && !graph.node.some(addsRows);
  const dropsRows = (node: Node): boolean => {
    if (onRowAxis(node, 'Squeeze')) return rowless.has(node.output[0]!);
    // As in `return logits[0]`.
    const picksRow =
      node.opType === 'Gather' && !integerOf(node, 'axis') && index.constantOf(node.input[1])?.dims.length === 0;
    return picksRow && !neverHasRows && graph.output.some(({ name }) => name === node.output[0]);
  };

  graph.node = graph.node.flatMap((node) => {
    if (!node.input.some((name) => index.fromData.has(name))) return node;
    if (addsRows(node) || dropsRows(node)) {
      return { opType: 'Identity', input: node.input.slice(0, 1), output: node.output, attribute: [] };
    }
    if (neverHasRows) {
      const axis = node.attribute.find(({ name }) => name === 'axis');
      if (axis && Number(axis.i) >= 0) axis.i = Number(axis.i) + 1;
    }
    const target = node.opType === 'Reshape' ? index.numbersOf(node.input[1]) : undefined;
    const freed =
      target &&
      (neverHasRows ? ['rows' as const, ...target] : withRows(target, wanted.get(node.output[0]!), fixedRows));
    if (freed) node.input[1] = editor.target(freed);
    // Constants that are joined to rows, and a recurrent layer's constant start, need a copy for each row.
    const firstShared = node.opType === 'Concat' ? 0 : RECURRENT_OPS.has(node.opType) ? 5 : Infinity;
    node.input = node.input.map((name, position) =>
      name && position >= firstShared && !index.fromInputs.has(name)
        ? editor.add('Expand', [fixedRows > 1 ? editor.first(name, -2) : name, editor.shape(['rows', 1])])
        : name,
    );
    return [...editor.pending.splice(0), node];
  });
  for (const part of graphsIn(graph)) {
    part.valueInfo = [];
    const declared = part === graph ? [] : [...part.input, ...part.output];
    for (const { type } of declared) if (type?.tensorType) type.tensorType.shape = null;
  }
}

function withRows(
  target: readonly number[],
  wanted: number | undefined,
  fixedRows: number,
): (number | 'rows')[] | undefined {
  const axis = wanted ?? (target[0]! <= 0 ? 0 : target.indexOf(fixedRows));
  return target[axis] === fixedRows ? target.map((length, at) => (at === axis ? 'rows' : length)) : undefined;
}
