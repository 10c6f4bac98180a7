/** A policy's bundle in memory, from which versions with other weights are made without decoding it again. */
import { createHash } from 'node:crypto';
import { InputError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { byteLengthOf, type Tensor, type TensorSpec } from '../core/tensors.js';
import { decodeManifest, GRAPH_FILE, LENGTH_BYTES, weightsName } from './manifest.js';
import { decodeModel, dtypeOfElement, type OnnxTensor } from './onnx.js';

type Parameter = TensorSpec & { offset: number };

export class Weights {
  readonly hash: string;

  private constructor(
    /** The whole bundle; see manifest.ts. */
    readonly bytes: Buffer,
    private readonly byName: ReadonlyMap<string, Parameter>,
  ) {
    this.hash = createHash('sha256').update(bytes).digest('hex');
  }

  static of(bundle: Buffer): Weights {
    let offset = LENGTH_BYTES + bundle.readUInt32LE();
    const files = new Map(
      decodeManifest(bundle.subarray(LENGTH_BYTES, offset)).map(({ name, bytes }) => [
        name,
        bundle.subarray(offset, (offset += bytes)),
      ]),
    );
    const parameters = decodeModel(files.get(GRAPH_FILE)!).graph.initializer.flatMap((tensor): Parameter[] => {
      const dtype = dtypeOfElement(tensor.dataType);
      const values = valuesOf(tensor, files);
      const spec = dtype && { name: tensor.name, dtype, shape: tensor.dims.map(Number) };
      return spec && values && values.length >= byteLengthOf(spec)
        ? [{ ...spec, offset: values.byteOffset - bundle.byteOffset }]
        : [];
    });
    return new Weights(bundle, new Map(parameters.map((parameter) => [parameter.name, parameter])));
  }

  /** The graph's initializers that can be replaced. */
  get parameters(): TensorSpec[] {
    return [...this.byName.values()].map(({ name, dtype, shape }) => ({ name, dtype, shape }));
  }

  /** @throws InputError unless each tensor is an initializer of that name, dtype and shape, and holds no NaN. */
  with(tensors: readonly Tensor[]): Weights {
    const faults = tensors.flatMap((tensor) => this.#faultOf(tensor) ?? []);
    if (tensors.length === 0) faults.push('There are none.');
    if (faults.length > 0) throw new InputError(['The weights were not published:', ...faults].join('\n  '));
    const bytes = Buffer.from(this.bytes);
    for (const { name, data } of tensors) {
      bytes.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), this.byName.get(name)!.offset);
    }
    return new Weights(bytes, this.byName);
  }

  #faultOf({ name, dtype, shape, data }: Tensor): string | undefined {
    const parameter = this.byName.get(name);
    if (!parameter) {
      return (
        `The graph has no parameter ${name}.${didYouMean(name, [...this.byName.keys()])} An exporter merges ` +
        'parameters that are equal, and folds or renames others: publish the whole model instead.'
      );
    }
    const [expected, given] = [parameter, { dtype, shape }].map((spec) => `${spec.dtype}[${spec.shape.join(', ')}]`);
    if (given !== expected) return `${name} is ${given}, but the graph's is ${expected}.`;
    return (dtype === 'float32' || dtype === 'float64') && (data as Float32Array).includes(NaN)
      ? `${name} holds NaN.`
      : undefined;
  }
}

/** Where a tensor's bytes begin, unless it keeps its values as a list of numbers. */
function valuesOf(
  { rawData, floatData, externalData = [] }: OnnxTensor,
  files: ReadonlyMap<string, Buffer>,
): Uint8Array | undefined {
  const entry = (name: string): string | undefined => externalData.findLast(({ key }) => key === name)?.value;
  const location = entry('location');
  if (location !== undefined) return files.get(weightsName(location))?.subarray(Number(entry('offset') ?? 0));
  return [rawData, floatData].find((values) => values?.length);
}
