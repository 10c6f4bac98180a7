/** Puts together what a graph and its sidecar say of each input and output. */
import { InputError } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { sizeOf } from '../core/tensors.js';
import type { InputDescription, OutputDescription, PolicyDescription } from './description.js';
import { findEdges, fixedRowsOf, hasFreeRows, type Edge, type Edges } from './edges.js';
import { endingOf, evidentRoles, recurrentOutputs, scalesPixels, scoresBehind, widthsOf } from './facts.js';
import { GraphIndex } from './graph-index.js';
import { looksLikeMask, looksLikeMemory, roleByName, stateStemOf } from './names.js';
import type { OnnxModel } from './onnx.js';
import { mayLoseRows } from './rows.js';
import type { InputSettings, Sidecar } from './sidecar.js';

/** @throws InputError when the sidecar speaks of what the model does not have. */
export function describe(
  model: OnnxModel,
  sidecar: Sidecar,
): { description: Omit<PolicyDescription, 'unusedInputs'>; edges: Edges } {
  const index = new GraphIndex(model.graph);
  const widths = widthsOf(index);
  const allSettings = [sidecar.observation, ...Object.values(sidecar.inputs ?? {})];
  const fixedRows = allSettings.some((settings) => settings?.batched === false) ? 1 : fixedRowsOf(index);
  const edges = findEdges(index, widths, fixedRows);
  if (edges.inputs.length === 0 || edges.outputs.length === 0) {
    throw new InputError('The model has no input or no output. A policy takes an observation and gives an action.');
  }
  const evident = evidentRoles(
    index,
    edges.outputs.map(({ served }) => Math.abs(sizeOf(served.shape))),
  );
  const factsOf = (values: readonly string[]): Pick<OutputDescription, 'random' | 'constant'> => ({
    random: values.some((name) => index.random.has(name)),
    constant: !values.some((name) => index.fromData.has(name)),
  });
  const outputs = edges.outputs.map((edge, at): OutputDescription => {
    const { name } = edge.served;
    return {
      ...edge.served,
      declared: declaredOf(edge),
      ending: endingOf(index, name),
      ...factsOf([name]),
      evident: evident[at],
    };
  });
  for (const { name: output, shape } of [...outputs]) {
    const scores = scoresBehind(index, widths, output);
    // Otherwise the scores have more axes than rows and options.
    if (!scores || (scores.choices.length !== sizeOf(shape) && !(shape[0] === -1 && mayLoseRows(index, output))))
      continue;
    const { values, size, choices, ending } = scores;
    const served = { name: `${output}.scores`, dtype: 'float32' as const, shape: [size] };
    edges.outputs.push({ served, dtype: 'float32', axes: undefined, rowAxis: 0, parts: values });
    outputs.push({ ...served, ending, ...factsOf(values), scores: { output, choices } });
  }
  for (const [name, given] of Object.entries(sidecar.outputs ?? {})) {
    Object.assign(find(outputs, name, 'output'), typeof given === 'string' ? { role: given } : given);
  }

  const inputs = edges.inputs.map((edge): InputDescription => {
    const scales = scalesPixels(index, edge.served.name);
    return { ...edge.served, declared: declaredOf(edge), settings: {}, scalesPixels: scales };
  });
  for (const [name, settings] of Object.entries(sidecar.inputs ?? {})) find(inputs, name, 'input').settings = settings;
  pairStates(index, inputs, outputs);
  if (sidecar.observation) applyToObservation(inputs, sidecar.observation);
  inputs.forEach((input, at) => (edges.inputs[at]!.divide = checkedDivisor(input)));

  const isUnused = ({ name, role, evident, scores }: OutputDescription): boolean => {
    if (inputs.some(({ settings }) => settings.state === name)) return false;
    if (scores && isUnused(find(outputs, scores.output, 'output'))) return true;
    return role ? role === 'ignore' : evident === 'logProbability';
  };
  const used = outputs.filter((output) => !isUnused(output));
  if (used.length === 0)
    throw new InputError("The sidecar ignores all of the model's outputs. One must give the action.");
  edges.outputs = edges.outputs.filter(({ served }) => used.some(({ name }) => name === served.name));
  const unusedOutputs = outputs.filter((output) => output.declared && isUnused(output)).map(({ name }) => name);

  const rowAxis = edges.inputs.every(hasFreeRows) ? 'free' : edges.inputs[0]!.rowAxis < 0 ? 'none' : 'fixed';
  return {
    description: { producer: model.producerName, rowAxis, fixedRows, inputs, outputs: used, unusedOutputs, sidecar },
    edges,
  };
}

function declaredOf({ dtype, axes }: Edge): string {
  return axes ? `${dtype}[${axes.join(', ')}]` : dtype;
}

function find<T extends { name: string }>(all: readonly T[], name: string, what: string): T {
  const found = all.find((candidate) => candidate.name === name);
  if (found) return found;
  const names = all.map((candidate) => candidate.name);
  throw new InputError(
    `The sidecar names the ${what} ${name}, but the model's ${what}s are ${names.join(', ')}.${didYouMean(name, names)}`,
  );
}

/** Finds the output that feeds each state input: by the sidecar, a recurrent layer, its name, or else its shape. */
function pairStates(
  index: GraphIndex,
  inputs: readonly InputDescription[],
  outputs: readonly OutputDescription[],
): void {
  const fits = (input: InputDescription, { shape }: OutputDescription): boolean =>
    shape.includes(-1) || sizeOf(shape) === sizeOf(input.shape);
  for (const input of inputs) {
    const output = input.settings.state === undefined ? undefined : find(outputs, input.settings.state, 'output');
    if (output && !fits(input, output)) {
      throw new InputError(
        `The sidecar feeds the output ${output.name}, ${output.declared}, to the input ${input.name}, ` +
          `${input.declared}, but their sizes differ.`,
      );
    }
  }
  const clues: ((input: InputDescription, output: OutputDescription) => boolean)[] = [
    (input, output) => recurrentOutputs(index, input.name).includes(output.name),
    ({ name }, output) => !looksLikeMask(name) && !!stateStemOf(name) && stateStemOf(name) === stateStemOf(output.name),
    (input, output) =>
      input !== inputs[0] &&
      looksLikeMemory(input.name) &&
      output !== outputs[0] &&
      !output.scores &&
      !roleByName(output.name),
  ];
  for (const clue of clues) {
    const open = inputs.filter(({ settings }) => Object.keys(settings).length === 0);
    const free = outputs.filter(({ name }) => !inputs.some(({ settings }) => settings.state === name));
    const pairs = open.flatMap((input) =>
      free.filter((output) => fits(input, output) && clue(input, output)).map((output) => ({ input, output })),
    );
    for (const { input, output } of pairs) {
      const unique = pairs.filter((pair) => pair.input === input || pair.output === output).length === 1;
      const othersObserve = inputs.some((other) => other !== input && other.settings.state === undefined);
      if (unique && othersObserve) input.settings = { state: output.name };
    }
  }
}

function applyToObservation(inputs: readonly InputDescription[], settings: InputSettings): void {
  const [only, ...others] = inputs.filter(
    ({ name, settings: own }) =>
      own.state === undefined && own.constant === undefined && !own.mask && !looksLikeMask(name),
  );
  if (!only || others.length > 0) {
    throw new InputError(
      "The sidecar's `observation` is for a model with one observation input, and this one has the inputs " +
        `${inputs.map(({ name }) => name).join(', ')}. Put the settings under inputs.NAME instead.`,
    );
  }
  only.settings = { ...only.settings, ...settings };
}

function checkedDivisor({ name, dtype, settings: { divide = 1 }, scalesPixels }: InputDescription): number {
  if (divide === 1 || (dtype.startsWith('float') && !scalesPixels)) return divide;
  const cause = scalesPixels ? 'the graph already divides it by 255' : `it takes whole numbers (${dtype})`;
  throw new InputError(`The sidecar divides the input ${name} by ${divide}, but ${cause}. Remove \`divide\`.`);
}
