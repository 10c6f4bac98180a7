/** Takes out of a graph what no action depends on. ONNX Runtime runs every node, whichever outputs it is asked for. */
import { GraphIndex, inputsOf, isEmpty } from './graph-index.js';
import { looksLikeState } from './names.js';
import { graphsIn, subgraphsOf, type Graph } from './onnx.js';
import type { Sidecar } from './sidecar.js';

/** Takes out the inputs that affect nothing, such as the `state_ins` that only becomes `state_outs`, and names them. */
export function dropUnusedInputs(graph: Graph, sidecar: Sidecar): string[] {
  graph.input.sort((a, b) => Number(isEmpty(a)) - Number(isEmpty(b)));
  const index = new GraphIndex(graph);
  const isOutput = (name: string): boolean => graph.output.some((output) => output.name === name);
  const unused: string[] = [];
  // The first input stays in any case, as it tells how many rows there are.
  for (const { name } of inputsOf(graph).slice(1)) {
    const readers = index.consumersOf(name);
    const copies = readers.flatMap(({ output }) => output);
    const passesThrough =
      readers.every(({ opType }) => opType === 'Identity') &&
      copies.every((copy) => isOutput(copy) && index.consumersOf(copy).length === 0 && looksLikeState(copy));
    if (!passesThrough || isOutput(name) || sidecar.inputs?.[name]) continue;
    graph.input = graph.input.filter((input) => input.name !== name);
    graph.output = graph.output.filter((output) => !copies.includes(output.name));
    graph.node = graph.node.filter((node) => !readers.includes(node));
    unused.push(name);
  }
  return unused;
}

/** Takes out these outputs, and the nodes that only they need. */
export function dropOutputs(graph: Graph, names: readonly string[]): void {
  graph.output = graph.output.filter(({ name }) => !names.includes(name));
  const needed = new Set(graph.output.map(({ name }) => name));
  const kept = graph.node.toReversed().filter((node) => {
    if (!node.output.some((name) => name && needed.has(name))) return false;
    const bodies = subgraphsOf(node).flatMap(graphsIn);
    for (const { input } of [node, ...bodies.flatMap((body) => body.node)]) input.forEach((name) => needed.add(name));
    for (const { name } of bodies.flatMap(({ output }) => output)) needed.add(name);
    return true;
  });
  graph.node = kept.reverse();
}
