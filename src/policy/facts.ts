/** What a graph's structure shows about the meaning of its inputs and outputs. */
import type { Ending, OutputDescription } from './description.js';
import { integerOf, RECURRENT_OPS, RESHAPING_OPS, type GraphIndex } from './graph-index.js';
import { subgraphsOf, type Node } from './onnx.js';

const ENDINGS: Record<string, Ending | undefined> = {
  Gemm: 'affine',
  MatMul: 'affine',
  Tanh: 'tanh',
  Sigmoid: 'sigmoid',
  Softmax: 'softmax',
  ArgMax: 'argmax',
  Round: 'whole',
  Floor: 'whole',
  Greater: 'whole',
  GreaterOrEqual: 'whole',
  Less: 'whole',
  Multinomial: 'argmax',
  Bernoulli: 'whole',
};
/** The last axis of their result is as long as their longest input's. */
const ELEMENTWISE_OPS =
  /^(Identity|Cast|Add|Sub|Mul|Div|Where|Clip|Exp|Log|Neg|Relu|Tanh|Sigmoid|(Log)?Softmax|Round)$/;
/** These move values about, and change none. */
const MOVING_OPS = new Set([...RESHAPING_OPS, 'Transpose', 'Slice', 'Split', 'Concat', 'Gather']);

/** The nodes whose results lie side by side in a value. */
function partsOf(index: GraphIndex, name: string): (Node | undefined)[] {
  const node = index.producerOf(index.originOf(name));
  return node?.opType === 'Concat' ? node.input.flatMap((part) => partsOf(index, part)) : [node];
}

/** The nodes that computed a value's numbers, which were only moved or picked from afterwards. */
function lastStepsOf(index: GraphIndex, name: string): (Node | undefined)[] {
  const node = index.producerOf(name);
  let earlier: string[] = [];
  // PyTorch writes an If even for `squeeze(0)`, when the batch axis is free.
  if (node?.opType === 'If') earlier = subgraphsOf(node).map(({ output }) => output[node.output.indexOf(name)]!.name);
  else if (node?.opType === 'Where') earlier = node.input.slice(1).filter((part) => index.fromData.has(part));
  else if (node && MOVING_OPS.has(node.opType)) earlier = node.opType === 'Concat' ? node.input : [node.input[0]!];
  return earlier.length > 0 ? earlier.flatMap((part) => lastStepsOf(index, part)) : [node];
}

export function endingOf(index: GraphIndex, name: string): Ending {
  const endings = new Set(lastStepsOf(index, name).map((node) => endingAt(index, node)));
  return endings.size === 1 ? [...endings][0]! : 'other';
}

function endingAt(index: GraphIndex, last: Node | undefined): Ending {
  if (last?.opType === 'Add' && last.input.some((term) => index.producerOf(term)?.opType === 'MatMul')) return 'affine';
  if (last && spellsSoftmax(index, last)) return 'softmax';
  let node = last;
  let scaled = false;
  while (node && /^(Clip|Mul|Div)$/.test(node.opType)) {
    scaled ||= node.opType !== 'Clip';
    node = index.producerOf(index.originOf(node.input[0]!));
  }
  const ending = ENDINGS[node?.opType ?? ''] ?? 'other';
  // Probabilities are still probabilities once masked and renormalised, but a scaled Tanh is no longer within ±1.
  if (node === last || ending === 'softmax' || (ending === 'tanh' && !scaled)) return ending;
  return last?.opType === 'Clip' && clipLimitsOf(index, last).join() === '-1,1' ? 'clamp' : 'other';
}

/** `exp(log_softmax(x))`, `exp(x - logsumexp(x))` and `x / sum(x)`. */
function spellsSoftmax(index: GraphIndex, { opType, input }: Node): boolean {
  const from = (name = ''): Node | undefined => index.producerOf(index.originOf(name));
  if (opType === 'Div') return from(input[1])?.opType === 'ReduceSum';
  const inner = opType === 'Exp' ? from(input[0]) : undefined;
  return inner?.opType === 'Sub' ? from(inner.input[1])?.opType === 'ReduceLogSumExp' : inner?.opType === 'LogSoftmax';
}

/** Operator sets before 11 give them as attributes. */
function clipLimitsOf(index: GraphIndex, { input, attribute }: Node): (number | undefined)[] {
  return ['min', 'max'].map(
    (limit, at) =>
      attribute.find(({ name }) => name === limit)?.f ?? index.numbersOf(index.originOf(input[at + 1] ?? ''))?.[0],
  );
}

/** The length of each value's last axis, where the layers before it tell. */
export function widthsOf(index: GraphIndex): Map<string, number> {
  const widths = new Map<string, number>();
  const dimsOf = (name?: string): number[] | undefined => index.constantOf(name)?.dims.map(Number);
  const widthOf = (name: string): number => widths.get(name) ?? (dimsOf(name) && (dimsOf(name)!.at(-1) ?? 1)) ?? NaN;
  const outputWidths = (node: Node): (number | undefined)[] => {
    const onLastAxis = Math.abs(integerOf(node, 'axis') ?? 0) === 1;
    if (ELEMENTWISE_OPS.test(node.opType)) return [Math.max(...node.input.filter(Boolean).map(widthOf))];
    if (node.opType === 'Expand' && widthOf(node.input[0]!) > 1) return [widthOf(node.input[0]!)];
    if (node.opType === 'Gemm') return [dimsOf(node.input[1])?.[integerOf(node, 'transB') ? 0 : 1]];
    if (node.opType === 'MatMul') return [dimsOf(node.input[1])?.[1]];
    if (node.opType === 'Split' && onLastAxis) {
      return index.listOf(node, 'split') ?? node.output.map(() => widthOf(node.input[0]!) / node.output.length);
    }
    const keepsRank = node.opType.startsWith('Reduce') && integerOf(node, 'keepdims') !== 0;
    return keepsRank && Math.abs(index.listOf(node, 'axes')?.at(-1) ?? 0) === 1 ? [1] : [];
  };
  for (const node of index.nodes) {
    outputWidths(node).forEach((width, at) => Number.isInteger(width) && widths.set(node.output[at]!, width!));
  }
  return widths;
}

/**
 * The scores from which the graph picks a ready action. With them a mask can be applied, an action sampled and a NaN
 * seen, none of which the action alone allows.
 */
export function scoresBehind(
  index: GraphIndex,
  widths: ReadonlyMap<string, number>,
  name: string,
): { values: string[]; size: number; choices: number[]; ending: Ending } | undefined {
  const picks = partsOf(index, name).map((node) => {
    const value = node?.input[0] ?? '';
    const firstBest = node?.opType === 'ArgMax' && !integerOf(node, 'select_last_index');
    const rounded = node?.opType === 'Round' && endingOf(index, value) === 'sigmoid';
    const width = widths.get(value);
    const choices = !width ? [] : firstBest && width > 1 ? [width] : rounded ? Array<number>(width).fill(2) : [];
    return { value, width: width ?? 0, choices, ending: endingOf(index, value) };
  });
  if (picks.some(({ choices, ending }) => choices.length === 0 || ending !== picks[0]!.ending)) return undefined;
  const values = picks.map(({ value }) => value);
  const size = picks.reduce((sum, { width }) => sum + width, 0);
  return { values, size, choices: picks.flatMap(({ choices }) => choices), ending: picks[0]!.ending };
}

/** Stable-Baselines3's policies return an action, a value, and a log-probability that is computed from the action. */
export function evidentRoles(index: GraphIndex, sizes: readonly number[]): OutputDescription['evident'][] {
  const [action = '', value = '', logProbability = ''] = index.graph.output.map(({ name }) => name);
  if (sizes.length !== 3 || sizes[1] !== 1 || sizes[2] !== 1) return [];
  const usesAction = (name: string): boolean => index.ancestorsOf(name).has(index.originOf(action));
  const sums = /^(ReduceSum|GatherElements)$/.test(index.producerOf(index.originOf(logProbability))?.opType ?? '');
  return sums && usesAction(logProbability) && !usesAction(value) ? ['action', 'value', 'logProbability'] : [];
}

/** Whether the first arithmetic on an input divides it by 255. */
export function scalesPixels(index: GraphIndex, input: string): boolean {
  const reached = new Set([input]);
  for (const name of reached) {
    for (const node of index.consumersOf(name)) {
      if (MOVING_OPS.has(node.opType)) node.output.forEach((output) => reached.add(output));
      const other = index.originOf(node.input.find((operand) => operand !== name) ?? '');
      const factor =
        index.constantOf(other)?.dims.every((length) => Number(length) === 1) && index.numbersOf(other)?.[0];
      const divisor = node.opType === 'Div' ? factor : node.opType === 'Mul' && factor && 1 / factor;
      if (divisor && Math.abs(divisor - 255) < 0.01) return true;
    }
  }
  return false;
}

/** The outputs that hold the final state of a recurrent layer whose initial state is `input`. */
export function recurrentOutputs(index: GraphIndex, input: string): string[] {
  const sourcesOf = (name = ''): Set<string> => index.ancestorsOf(name, ({ opType }) => MOVING_OPS.has(opType));
  const finals = index.nodes
    .filter(({ opType }) => RECURRENT_OPS.has(opType))
    .flatMap((node) =>
      [0, 1].flatMap((part) => (sourcesOf(node.input[5 + part]).has(input) && node.output[1 + part]) || []),
    );
  return index.graph.output
    .map(({ name }) => name)
    .filter((name) => finals.some((final) => sourcesOf(name).has(final)));
}
