/** What was read from a policy's file, as plain JSON. It travels to the threads, which never see the file. */
import type { TensorSpec } from '../core/tensors.js';
import type { InputSettings, Role, Sidecar } from './sidecar.js';

/**
 * The last thing that a graph does to an output's values. `clamp` clips them to ±1, and `whole` is any other step that
 * leaves whole numbers.
 */
export type Ending = 'affine' | 'tanh' | 'clamp' | 'sigmoid' | 'softmax' | 'argmax' | 'whole' | 'other';

/** As it is served: the shape leaves the row axis out, and has -1 for a length that is not known. */
export interface InputDescription extends TensorSpec {
  /** As the file declares it, such as `float16[1, 4]`. */
  declared: string;
  /** The sidecar's settings for this input, and `state` where the graph shows which output feeds it. */
  settings: InputSettings;
  /** The graph itself divides it by 255. */
  scalesPixels: boolean;
}

export interface OutputDescription extends TensorSpec {
  /** As the file declares it. Missing from an output that Stepwell added. */
  declared?: string;
  ending: Ending;
  /** The graph draws random numbers for it. */
  random: boolean;
  /** It depends on no input's values. */
  constant: boolean;
  /** Set when it holds the scores from which the graph picks `output`, with the options of each choice. */
  scores?: { output: string; choices: number[] };
  /** What the graph's structure shows it to be. */
  evident?: 'action' | 'value' | 'logProbability';
  /** What the sidecar says it is. */
  role?: Role;
  field?: string | string[];
}

export interface PolicyDescription {
  /** The program that wrote the file. */
  producer: string;
  /** Whether the file has a row axis of any length, one of length `fixedRows`, or none. */
  rowAxis: 'free' | 'fixed' | 'none';
  fixedRows: number;
  inputs: InputDescription[];
  outputs: OutputDescription[];
  /** Inputs that affect nothing, and are not served. */
  unusedInputs: string[];
  /** Outputs that nothing reads, and that are not computed. */
  unusedOutputs: string[];
  /** Embedded settings, with the sidecar's laid over them. */
  sidecar: Sidecar;
}
