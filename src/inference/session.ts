/** The only file that touches ONNX Runtime. */
import type * as Runtime from 'onnxruntime-node';
import type { InferenceSession, Tensor as RuntimeTensor } from 'onnxruntime-node';
import { messageOf } from '../core/errors.js';
import { require } from '../core/require.js';
import type { DType, Tensor, TensorArray } from '../core/tensors.js';
import type { GraphSource } from '../policy/model.js';
import { ELEMENT_TYPES, encodeModel } from '../policy/onnx.js';
import { missingDeviceError } from './devices.js';
import type { Rows } from './rows.js';

const ort = require('onnxruntime-node') as typeof Runtime;
// Its errors reach the user as exceptions. Logged as well, they would be printed once for every row that fails.
ort.env.logLevel = 'fatal';

let passCount: Int32Array = new Int32Array(1);

/** The count is odd while this thread is inside a pass, for another thread to watch. */
export function countPassesIn(cell: Int32Array): void {
  passCount = cell;
}

export const RUNTIME_VERSION = ort.env.versions.node!;

export interface SessionOptions {
  device: string;
  threads?: number;
  /** Writes the optimised model to this path, with its weights beside it. */
  saveAs?: string | undefined;
  /** Times each operator, until `endProfiling` writes a file whose path starts with this. */
  profileTo?: string;
}

/** A graph, ready to run on one device. */
export class Session {
  readonly inputTypes: ReadonlyMap<string, DType>;

  private constructor(
    private readonly session: InferenceSession,
    readonly device: string,
  ) {
    const inputs = session.inputMetadata as InferenceSession.TensorValueMetadata[];
    this.inputTypes = new Map(inputs.map(({ name, type }) => [name, type as DType]));
  }

  /** A path is that of a model written by `saveAs`. */
  static async open(
    source: GraphSource | string,
    { device, threads = 1, saveAs, profileTo }: SessionOptions,
  ): Promise<Session> {
    const options: InferenceSession.SessionOptions = {
      executionProviders: providersFor(device),
      intraOpNumThreads: threads,
      graphOptimizationLevel: typeof source === 'string' ? 'disabled' : 'all',
      // A pattern is kept for every batch size ever seen, and DirectML refuses them altogether.
      enableMemPattern: false,
      logSeverityLevel: 4,
      ...(saveAs && { optimizedModelFilePath: saveAs }),
      ...(profileTo && { enableProfiling: true, profileFilePrefix: profileTo }),
      extra: {
        session: {
          // Spinning threads would take the cores that environments step on.
          intra_op: { allow_spinning: '0' },
          ...(typeof source !== 'string' && { model_external_initializers_file_folder_path: source.weightsDir }),
          // Packed weights could be saved too, but 1.31 stores them unaligned and crashes on reading them back.
          ...(saveAs && { optimized_model_external_initializers_file_name: 'weights' }),
        },
      },
    };
    const { InferenceSession } = ort;
    const opening =
      typeof source === 'string'
        ? InferenceSession.create(source, options)
        : InferenceSession.create(source.bytes, options);
    return new Session(await opening, device);
  }

  /** Resolves when the outputs are in main memory, whatever the device. */
  async run({ count, tensors }: Rows, outputs: readonly string[]): Promise<Rows> {
    const feeds: Record<string, RuntimeTensor> = {};
    for (const { name, dtype, data, shape } of tensors) feeds[name] = new ort.Tensor(dtype, data, shape);
    Atomics.add(passCount, 0, 1);
    try {
      const results = await this.session.run(feeds, outputs);
      return { count, tensors: outputs.map((name) => fromRuntime(name, results[name]!)) };
    } finally {
      Atomics.add(passCount, 0, 1);
    }
  }

  endProfiling(): void {
    this.session.endProfiling();
  }

  release(): Promise<void> {
    return this.session.release();
  }
}

function fromRuntime(name: string, { type, dims, data }: RuntimeTensor): Tensor {
  return { name, dtype: type as DType, shape: dims, data: data as TensorArray };
}

/** Operators that a provider lacks fall to the next one listed, and then to the CPU. */
function providersFor(device: string): InferenceSession.ExecutionProviderConfig[] {
  const [name = '', number = '0'] = device.split(':');
  const deviceId = Number(number);
  if (name === 'tensorrt')
    return [
      { name, deviceId },
      { name: 'cuda', deviceId },
    ];
  return name === 'cuda' || name === 'dml' ? [{ name, deviceId }] : [name];
}

/** Runs a model of one operator, to tell a device that is missing from a model that it cannot run. */
export async function checkDevice(device: string): Promise<void> {
  const type = { tensorType: { elemType: ELEMENT_TYPES.float32, shape: { dim: [{ dimValue: 1 }] } } };
  const bytes = encodeModel({
    irVersion: 8,
    opsetImport: [{ domain: '', version: 17 }],
    graph: {
      initializer: [],
      sparseInitializer: [],
      valueInfo: [],
      node: [{ opType: 'Relu', input: ['x'], output: ['y'], attribute: [] }],
      input: [{ name: 'x', type }],
      output: [{ name: 'y', type }],
    },
  });
  try {
    const session = await Session.open({ bytes, weightsDir: '.' }, { device });
    const tensors = [{ name: 'x', dtype: 'float32' as const, shape: [1], data: new Float32Array(1) }];
    await session.run({ count: 1, tensors }, ['y']).finally(() => session.release());
  } catch (error) {
    const built = ort.listSupportedBackends().map(({ name }) => name);
    throw missingDeviceError(device, built, causeOf(error));
  }
}

/** ONNX Runtime's message, without the C++ files and function signatures in it. */
export function causeOf(error: unknown): string {
  return messageOf(error)
    .replace(/\S+\.(?:cc|cpp|h|cu):\d+ (?:[^(\n]*\([^\n]*?\)(?:::<lambda\(.*?\)>| const| \[with .*?\])* )?/g, '')
    .replace(/\s+/g, ' ')
    .trim();
}
