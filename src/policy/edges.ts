/** Rewrites a graph's edges, so that every input and output has its rows on axis 0 and holds plain numbers. */
import { InputError } from '../core/errors.js';
import { DTYPES, type DType, type TensorSpec } from '../core/tensors.js';
import { GraphEditor } from './graph-editor.js';
import { axesOf, emptyAxisOf, GraphIndex, inputsOf, isEmpty, type Axis } from './graph-index.js';
import { dtypeOfElement, ELEMENT_TYPES, type Graph, type Value } from './onnx.js';
import { mayLoseRows, wantedRowAxes, widen } from './rows.js';

/** An input or output as it is served, and as the graph has it. */
export interface Edge {
  served: TensorSpec;
  dtype: DType;
  axes: readonly Axis[] | undefined;
  /** -1 when the graph has none. */
  rowAxis: number;
  /** For an input: what to divide it by. */
  divide?: number;
  /** For an added output: the graph's values that lie side by side in it. */
  parts?: readonly string[];
}

export interface Edges {
  inputs: Edge[];
  outputs: Edge[];
  /** Inputs with no values in them. They are not served: the graph makes them for itself. */
  empty: Edge[];
  /** The length of the row axis, where it is not free. */
  fixedRows: number;
}

/** JavaScript reads these three slowly or not at all. */
const SERVED_DTYPES: Partial<Record<DType, DType>> = { int64: 'int32', uint64: 'uint32', float16: 'float32' };

const isFree = (axis: Axis | undefined): boolean => typeof axis === 'string';

export function hasFreeRows({ axes, rowAxis }: Edge): boolean {
  return !axes || isFree(axes[rowAxis]);
}

/** A file that was traced on several rows has their number at the start of its first input, and in every other edge. */
export function fixedRowsOf({ graph, fromData }: GraphIndex): number {
  const inputs = inputsOf(graph);
  const outputs = graph.output.filter(({ name }) => fromData.has(name));
  const [rows, ...others] = (inputs[0] && axesOf(inputs[0])) ?? [];
  if (typeof rows !== 'number' || others.length === 0) return 1;
  const hasRows = (value: Value): boolean => axesOf(value)?.some((axis) => axis === rows || isFree(axis)) ?? true;
  // A bare list of floats may as well be one row's: an image of 4 frames, say, and the logits of 4 actions.
  const showsRows = (value: Value): boolean => axesOf(value)?.length !== 1 || !dtypeOf(value).startsWith('float');
  return [...inputs, ...outputs].every(hasRows) && outputs.some(showsRows) ? rows : 1;
}

/** `widths` are the lengths of last axes, for outputs that do not declare them. */
export function findEdges(index: GraphIndex, widths: ReadonlyMap<string, number>, fixedRows: number): Edges {
  const wanted = wantedRowAxes(index);
  const mayBeRows = (axis: Axis | undefined): boolean => axis === fixedRows || isFree(axis);
  let first: Edge | undefined;
  const rowAxisOf = (axes: readonly Axis[], hint = -1): number => {
    if (mayBeRows(axes[hint])) return hint;
    // Only state has its rows after a longer axis, so [84, 84, 1] is an image with no row axis.
    if (!first || first.rowAxis < 0) return mayBeRows(axes[0]) && (!first || isFree(axes[0])) ? 0 : -1;
    const rows = first.axes?.[first.rowAxis];
    const found = isFree(rows) ? [axes.indexOf(rows!), axes.findIndex(isFree)] : [];
    return found.find((axis) => axis >= 0) ?? axes.findIndex(mayBeRows);
  };
  const edgeOf = (value: Value, hint?: number, axes = axesOf(value)): Edge => {
    const { name } = value;
    const dtype = dtypeOf(value);
    // A constant list, such as a Gaussian's spread, may be as long as the batch by chance.
    const shared = fixedRows > 1 && axes?.length === 1 && !index.fromInputs.has(name);
    const rowAxis = shared ? -1 : axes ? rowAxisOf(axes, hint) : 0;
    const shape = (axes?.filter((_, axis) => axis !== rowAxis) ?? ['?']).map((axis) => {
      if (typeof axis === 'number') return axis;
      if (/^(seq|time|t$)/i.test(axis)) return 1;
      return (axes?.length === 2 && rowAxis === 0 && widths.get(name)) || -1;
    });
    const edge = { served: { name, dtype: SERVED_DTYPES[dtype] ?? dtype, shape }, dtype, axes, rowAxis };
    first ??= edge;
    return edge;
  };
  const given = inputsOf(index.graph);
  const inputs = given.filter((value) => !isEmpty(value)).map((value) => edgeOf(value, wanted.get(value.name)));
  const empty = given
    .filter(isEmpty)
    .map((value) => edgeOf(value, wanted.get(value.name), axesOf(value)!.with(emptyAxisOf(value), 0)));
  // State comes out as it went in, which tells 2 rows from 2 layers.
  const twinOf = (axes: Edge['axes']): Edge | undefined => inputs.find((input) => input.axes?.join() === axes?.join());
  const outputs = index.graph.output
    .filter(({ name }) => !empty.some(({ served }) => served.name === index.originOf(name)))
    .map((value) => edgeOf(value, fixedRows > 1 ? twinOf(axesOf(value))?.rowAxis : undefined));
  for (const { served, axes } of outputs) {
    // Traced on one row, `squeeze()` takes the row axis out, and the exporter gives its name to the axis after it.
    const mislabelled = isFree(axes?.[0]) && mayLoseRows(index, served.name) && !(axes!.length > 1 && twinOf(axes));
    // `Reshape` can work out only one length.
    if (mislabelled || served.shape.includes(-1)) served.shape = [-1];
  }
  return { inputs, outputs, empty, fixedRows };
}

function dtypeOf({ name, type }: Value): DType {
  const dtype = dtypeOfElement(type?.tensorType?.elemType);
  if (dtype) return dtype;
  throw new InputError(
    `The model's input or output ${name} is not a tensor of ${DTYPES.join(', ')}. Export it with float32 edges.`,
  );
}

/** Changes `graph` in place, for one row or for any number. One row is repeated to fill a batch that is fixed above 1. */
export function rewriteEdges(graph: Graph, { inputs, outputs, empty, fixedRows }: Edges, rows: 'one' | 'many'): void {
  const inner = (name: string): string => `${name}/stepwell`;
  const editor = new GraphEditor(graph, inputs[0]!.served.name);
  const original = new GraphIndex(graph);
  if (rows === 'many' && !inputs.every(hasFreeRows)) {
    const rowless = [...inputs, ...outputs].filter(({ rowAxis }) => rowAxis < 0).map(({ served }) => served.name);
    widen(original, editor, new Set(rowless), fixedRows);
  }
  const renamed = new Map([...inputs, ...outputs].map(({ served: { name } }) => [name, inner(name)]));
  editor.rename(renamed);

  const finish = (value: string, name: string): void =>
    void editor.pending.push({ opType: 'Identity', input: [value], output: [name], attribute: [] });
  for (const edge of inputs) finish(enter(editor, edge, rows, fixedRows), inner(edge.served.name));
  for (const { served, dtype, axes = [], rowAxis } of empty) {
    const lengths = axes.map((axis, at) => (at === rowAxis && rows === 'many' ? 'rows' : isFree(axis) ? 1 : +axis));
    finish(editor.cast(editor.add('ConstantOfShape', [editor.shape(lengths)]), 'float32', dtype), served.name);
  }
  graph.node = editor.pending.splice(0).concat(graph.node);
  for (const edge of outputs) {
    const { name } = edge.served;
    const parts = (edge.parts ?? [name]).map((part) => renamed.get(part) ?? part);
    let value = parts.length > 1 ? editor.add('Concat', parts, { axis: -1 }) : parts[0]!;
    const constant = !(edge.parts ?? [name]).some((part) => original.fromInputs.has(part));
    if (fixedRows > 1 && edge.rowAxis >= 0 && (rows === 'one' || constant)) value = editor.first(value, edge.rowAxis);
    finish(leave(editor, edge, value, rows, constant), name);
  }
  graph.node = editor.counting.concat(graph.node, editor.pending);
  graph.input = inputs.map(({ served }) => declare(served, rows));
  graph.output = outputs.map(({ served }) => declare(served, rows));
}

function enter(editor: GraphEditor, edge: Edge, rows: 'one' | 'many', fixedRows: number): string {
  const { served, dtype, rowAxis, divide = 1 } = edge;
  let value = served.name;
  if (divide !== 1) value = editor.add('Div', [value, editor.scalar(divide, served.dtype as 'float32' | 'float64')]);
  value = editor.cast(value, served.dtype, dtype);
  if (rowAxis < 0) return rows === 'one' ? editor.add('Reshape', [value, editor.shape(served.shape)]) : value;
  if (rows === 'one' && fixedRows > 1) {
    value = editor.add('Expand', [value, editor.shape([fixedRows, ...served.shape.map(() => 1)])]);
  }
  const perm = served.shape.map((_, axis) => axis + 1).toSpliced(rowAxis, 0, 0);
  return rowAxis === 0 ? value : editor.add('Transpose', [value], { perm });
}

function leave(editor: GraphEditor, edge: Edge, value: string, rows: 'one' | 'many', constant: boolean): string {
  const { served, axes = [], rowAxis } = edge;
  value = edge.parts
    ? editor.add('Cast', [value], { to: ELEMENT_TYPES.float32 })
    : editor.cast(value, edge.dtype, served.dtype);
  if (rows === 'one' || constant) {
    value = editor.add('Reshape', [value, editor.shape([1, ...served.shape])]);
    const copies = ['rows' as const, ...served.shape.map(() => 1)];
    return rows === 'one' ? value : editor.add('Expand', [value, editor.shape(copies)]);
  }
  if (axes.slice(0, Math.max(rowAxis, 0)).some((axis) => axis !== 1)) {
    const others = axes.map((_, axis) => axis).toSpliced(rowAxis, 1);
    value = editor.add('Transpose', [value], { perm: [rowAxis, ...others] });
  }
  return editor.add('Reshape', [value, editor.target(['rows', ...served.shape])]);
}

function declare({ name, dtype, shape }: TensorSpec, rows: 'one' | 'many'): Value {
  const dim = shape.map((length) => (length < 0 ? {} : { dimValue: length }));
  const first = rows === 'one' ? { dimValue: 1 } : { dimParam: 'stepwell/rows' };
  return { name, type: { tensorType: { elemType: ELEMENT_TYPES[dtype], shape: { dim: [first, ...dim] } } } };
}
