/** A stored policy, as graphs that ONNX Runtime can serve. */
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { TensorSpec } from '../core/tensors.js';
import { describe } from './describe.js';
import type { PolicyDescription } from './description.js';
import { rewriteEdges } from './edges.js';
import { GraphIndex } from './graph-index.js';
import { GRAPH_FILE, SIDECAR_FILE } from './manifest.js';
import { decodeModel, encodeModel, EXTERNAL, tensorsIn, type OnnxModel } from './onnx.js';
import { dropOutputs, dropUnusedInputs } from './prune.js';
import { whyUnbatchable } from './rows.js';
import { readSettings } from './settings.js';

export type { PolicyDescription };

/**
 * A graph whose large weights stay on disk, so `bytes` are cheap to send to a thread. Load it with
 *
 *   InferenceSession.create(bytes, { extra: { session: { model_external_initializers_file_folder_path: weightsDir } } })
 */
export interface GraphSource {
  bytes: Uint8Array;
  weightsDir: string;
}

/** In both graphs every input and output has its rows on axis 0, and none is int64, uint64 or float16. */
export interface Model {
  description: PolicyDescription;
  /** Shapes leave the row axis out, and have -1 for a length that the graph does not show. */
  inputs: TensorSpec[];
  outputs: TensorSpec[];
  /** The graph as it was exported, changed only at its edges. It takes exactly one row. */
  single: GraphSource;
  /** The same with a free row axis. It may fail to load or run, or give other results: check it against `single`. */
  batched?: GraphSource;
  /** Why there is no `batched`, as a clause. */
  unbatchable?: string;
}

/** Smaller weights are copied: ONNX Runtime reads shapes and the like only from the graph itself. */
const LEAST_REFERENCED_BYTES = 2 ** 16;
/** Before this version of the format, every weight had to be listed as an input too. */
const LEAST_IR_VERSION = 4;
const LAYER_OPS = /^(Gemm|MatMul|Conv|LSTM|GRU|RNN)$/;

/**
 * `dir` is a `PolicyStore`'s folder for the policy.
 *
 * @throws InputError when the model cannot be a policy, or its sidecar does not fit it.
 */
export async function readModel(dir: string): Promise<Model> {
  const [file, json] = await Promise.all([readFile(join(dir, GRAPH_FILE)), readFile(join(dir, SIDECAR_FILE), 'utf8')]);
  const model = decodeModel(file);
  const sidecar = await readSettings(model, json);
  const unusedInputs = dropUnusedInputs(model.graph, sidecar);
  const { description, edges } = describe(model, sidecar);
  dropOutputs(model.graph, description.unusedOutputs);
  const unbatchable = whyUnbatchable(new GraphIndex(model.graph));

  referToWeights(model, file);
  model.irVersion = Math.max(Number(model.irVersion), LEAST_IR_VERSION);
  const outline = encodeModel(model);
  const sourceFor = (rows: 'one' | 'many'): GraphSource => {
    const copy = decodeModel(outline);
    rewriteEdges(copy.graph, edges, rows);
    // A small Buffer shares its memory with others, which a message to a thread would copy too.
    return { bytes: new Uint8Array(encodeModel(copy)), weightsDir: resolve(dir) };
  };
  return {
    description: { ...description, unusedInputs: [...unusedInputs, ...edges.empty.map(({ served }) => served.name)] },
    inputs: edges.inputs.map(({ served }) => served),
    outputs: edges.outputs.map(({ served }) => served),
    single: sourceFor('one'),
    ...(unbatchable ? { unbatchable } : { batched: sourceFor('many') }),
  };
}

/** A served graph cut down to these outputs, if that spares a network: above all the critic, when nothing records. */
export function narrowTo({ bytes, weightsDir }: GraphSource, outputs: readonly string[]): GraphSource | undefined {
  const model = decodeModel(bytes);
  const { graph } = model;
  const countLayers = (): number => graph.node.filter(({ opType }) => LAYER_OPS.test(opType)).length;
  const layers = countLayers();
  const unwanted = graph.output.map(({ name }) => name).filter((name) => !outputs.includes(name));
  dropOutputs(graph, unwanted);
  // One layer is only a head on a shared trunk, which is not worth a second session.
  return layers - countLayers() > 1 ? { bytes: new Uint8Array(encodeModel(model)), weightsDir } : undefined;
}

/** Turns large weights into references to where they lie in the graph's own file, so that none is ever copied here. */
function referToWeights(model: OnnxModel, file: Uint8Array): void {
  for (const tensor of tensorsIn(model)) {
    const values = tensor.rawData?.length ? tensor.rawData : tensor.floatData;
    if (!values || values.length < LEAST_REFERENCED_BYTES) continue;
    const where = { location: GRAPH_FILE, offset: values.byteOffset - file.byteOffset, length: values.length };
    tensor.externalData = Object.entries(where).map(([key, value]) => ({ key, value: String(value) }));
    tensor.dataLocation = EXTERNAL;
    delete tensor.rawData;
    delete tensor.floatData;
  }
}
