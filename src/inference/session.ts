/**
 * The only file that touches ONNX Runtime. It calls the package's native binding, whose public wrapper would put off
 * each pass, which blocks its thread anyway, until the next turn of the event loop.
 */
import type * as Runtime from 'onnxruntime-node';
import type { InferenceSession, Tensor as RuntimeTensor } from 'onnxruntime-node';
import type * as Native from 'onnxruntime-node/dist/binding.js';
import { messageOf } from '../core/errors.js';
import { require } from '../core/require.js';
import type { DType, Tensor, TensorArray } from '../core/tensors.js';
import type { GraphSource } from '../policy/model.js';
import { ELEMENT_TYPES, encodeModel } from '../policy/onnx.js';
import { missingDeviceError } from './devices.js';
import type { Rows } from './rows.js';

export const RUNTIME_VERSION = (require('onnxruntime-node/package.json') as { version: string }).version;

/** Is told of every call into ONNX Runtime. Ending a thread during one would abort its process. */
export interface RuntimeGuard {
  enter(call: 'pass' | 'other'): void;
  leave(call: 'pass' | 'other'): void;
}

let guard: RuntimeGuard | undefined;
let binding: typeof Native.binding | undefined;

export function guardRuntime(given: RuntimeGuard): void {
  guard = given;
}

/** The count is odd while this thread is inside a pass, for another thread to watch. */
export function countPassesIn(cell: Int32Array): void {
  const count = (call: string): void => void (call === 'pass' && Atomics.add(cell, 0, 1));
  guardRuntime({ enter: count, leave: count });
}

function guarded<T>(call: 'pass' | 'other', work: () => T): T {
  guard?.enter(call);
  try {
    return work();
  } finally {
    guard?.leave(call);
  }
}

/** Takes about 25 ms the first time, which a thread with nothing else to do can spend ahead of its first model. */
export function startRuntime(): typeof Native.binding {
  return (binding ??= guarded('other', () => {
    // Its errors reach the user as exceptions. Logged as well, they would be printed once for every row that fails.
    (require('onnxruntime-node') as typeof Runtime).env.logLevel = 'fatal';
    const native = require('onnxruntime-node/dist/binding.js') as typeof Native;
    native.initOrt();
    return native.binding;
  }));
}

const DTYPES = new Map(Object.entries(ELEMENT_TYPES).map(([dtype, code]) => [code as number, dtype as DType]));
const NO_OPTIONS = {};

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
    private readonly session: Native.Binding.InferenceSession,
    readonly device: string,
  ) {
    this.inputTypes = new Map(session.inputMetadata.map(({ name, type }) => [name, DTYPES.get(type)!]));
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
    const session = new (startRuntime().InferenceSession)();
    await guarded('other', () => {
      if (typeof source === 'string') return session.loadModel(source, options);
      const { buffer, byteOffset, byteLength } = source.bytes;
      return session.loadModel(buffer as ArrayBuffer, byteOffset, byteLength, options);
    });
    return new Session(session, device);
  }

  /** Returns when the outputs are in main memory, whatever the device. */
  run({ count, tensors }: Rows, outputs: readonly string[]): Rows {
    const feeds: Record<string, RuntimeTensor> = {};
    const fetches: Record<string, null> = {};
    for (const { name, dtype: type, data, shape: dims } of tensors)
      feeds[name] = { type, data, dims, location: 'cpu' } as RuntimeTensor;
    for (const name of outputs) fetches[name] = null;
    const results = guarded('pass', () => this.session.run(feeds, fetches, NO_OPTIONS));
    return { count, tensors: outputs.map((name) => fromRuntime(name, results[name]!)) };
  }

  endProfiling(): void {
    this.session.endProfiling();
  }

  release(): void {
    guarded('other', () => this.session.dispose());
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
    try {
      session.run({ count: 1, tensors }, ['y']);
    } finally {
      session.release();
    }
  } catch (error) {
    const built = startRuntime()
      .listSupportedBackends()
      .map(({ name }) => name);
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
