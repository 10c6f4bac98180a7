/** Fits a policy to an agent's spaces. Every rollout thread loads this, so it imports no library. */
import type { ActionMode, Actor, Binding, Decisions, FailSlot } from '../core/actor.js';
import type { AgentColumns, AgentSpec, Column, SlotList } from '../core/columns.js';
import { JobRefusal } from '../core/errors.js';
import { sizeOf, tensorOf, type NumberArray, type Tensor } from '../core/tensors.js';
import type { PolicyDescription } from './description.js';
import { chooserOf, type Chooser } from './distributions.js';
import { planFeeds, type Feed } from './feeds.js';
import { planHeads, type Head } from './heads.js';
import { checkMask, Masks } from './masks.js';
import { Noise } from './noise.js';
import { constantPacker, maskPacker, observationPacker, StatePacker, type Packer } from './packers.js';
import { isBox, statedRole } from './roles.js';
import { sideMasksOf, undecidedMessage, type SideMasks } from './side-masks.js';
import { checkWrappers } from './wrappers.js';

export { bindRandom } from './random.js';

export interface PolicyBinding extends Binding {
  /** How the model was understood. */
  readonly feeds: readonly Feed[];
  readonly heads: readonly Head[];
  readonly sideMasks: SideMasks;
}

export interface BindOptions {
  /** Gives actors their `decisions`. */
  record?: boolean;
  /** The agent is one of a game of several. */
  game?: boolean;
  /** The policy's, for a refusal that comes in mid-episode. */
  name?: string;
  /** The job is not this policy's own, so such a refusal fails the episode and lets the job go on. */
  guest?: boolean;
}

type PackerFactory = (agent: AgentColumns, fail: FailSlot, masks: Masks) => Packer;

/**
 * @throws InputError when the policy does not fit, or fits in several ways. Its actors throw a JobRefusal when they
 * meet a mask of which the policy's file says nothing.
 */
export function bindPolicy(
  description: PolicyDescription,
  spec: AgentSpec,
  mode: ActionMode,
  { record = false, game = false, name, guest = false }: BindOptions = {},
): PolicyBinding {
  checkWrappers(description.sidecar, spec);
  checkMask(spec);
  const feeds = planFeeds(description, spec);
  const packers = feeds.map(packerFactoryOf);
  const heads = planHeads(description, spec, mode);
  const value = record ? valueOutputOf(description) : undefined;
  const spreads = heads.flatMap((head) => (head.kind === 'continuous' && (head.sample || record) && head.spread) || []);
  const readers = [...heads.map(({ span }) => span), ...spreads, ...feeds];
  const names = readers.flatMap((reader) => ('output' in reader ? reader.output : []));
  const outputs = [...new Set(value === undefined ? names : [...names, value])];
  const sideMasks = sideMasksOf(description, feeds, heads, game);
  const plan = { feeds, packers, heads, outputs, value, record, sideMasks, name, guest };
  return {
    inputs: feeds.map((feed) => feed.spec),
    outputs,
    feeds,
    heads,
    sideMasks,
    convertsLayout: feeds.some((feed) => feed.kind === 'observation' && feed.layout.transpose !== undefined),
    createActor: (agent, agentIndex, fail) => new PolicyActor(plan, agent, agentIndex, fail),
  };
}

function valueOutputOf({ outputs }: PolicyDescription): string | undefined {
  const values = outputs.filter((output) => statedRole(output) === 'value' && sizeOf(output.shape) === 1);
  return (values.length > 1 ? values.find(({ role }) => role) : values[0])?.name;
}

function packerFactoryOf(feed: Feed): PackerFactory {
  const width = sizeOf(feed.spec.shape);
  switch (feed.kind) {
    case 'observation':
      return observationPacker(feed);
    case 'state':
      return ({ slots }) =>
        new StatePacker(tensorOf({ ...feed.spec, shape: [slots, width] }).data as NumberArray, width);
    case 'mask':
      return (_agent, _fail, masks) => maskPacker(masks);
    case 'constant':
      return () => constantPacker(feed.value, width);
  }
}

interface Plan extends Pick<PolicyBinding, 'feeds' | 'heads' | 'outputs' | 'sideMasks'>, BindOptions {
  packers: readonly PackerFactory[];
  value: string | undefined;
}

class PolicyActor implements Actor {
  readonly decisions?: Decisions;
  readonly #masks: Masks;
  /** Greedy play needs none, and short episodes would pay for seeding it. */
  readonly #noise: Noise | undefined;
  readonly #packers: readonly Packer[];
  readonly #states: readonly { packer: StatePacker; output: number }[];
  readonly #choosers: readonly Chooser[];
  readonly #valueOutput: number;
  /** Set while a mask beside the observation is to be refused. */
  readonly #refuseMask: ((slot: number) => void) | undefined;

  constructor(plan: Plan, agent: AgentColumns, agentIndex: number, fail: FailSlot) {
    const { feeds, heads, outputs } = plan;
    const masks = (this.#masks = new Masks(agent, plan.sideMasks === 'apply'));
    const refuseMask = (slot: number): void => {
      const message = (plan.name ? `Policy ${plan.name}: ` : '') + undecidedMessage();
      if (!plan.guest) throw new JobRefusal(message);
      fail(slot, message);
    };
    this.#refuseMask = plan.sideMasks === 'undecided' ? refuseMask : undefined;
    const noise = new Noise(agent.slots, agentIndex);
    this.#noise = heads.some(({ sample }) => sample) ? noise : undefined;
    this.#packers = plan.packers.map((create) => create(agent, fail, masks));
    this.#states = feeds.flatMap((feed, at) =>
      feed.kind === 'state' ? { packer: this.#packers[at] as StatePacker, output: outputs.indexOf(feed.output) } : [],
    );
    const decisions = (this.decisions = plan.record ? decisionsFor(agent) : undefined);
    this.#choosers = heads.map((head, at) => {
      const recording = { logProbability: decisions?.logProbability, sampled: decisions?.sampled[at]!.data };
      return chooserOf(head, { action: agent.action[at]!, outputs, maskWidth: masks.width, noise, fail, ...recording });
    });
    this.#valueOutput = plan.value === undefined ? -1 : outputs.indexOf(plan.value);
  }

  begin(slot: number, seed: number): void {
    this.#noise?.seed(slot, seed);
    this.forget(slot);
  }

  forget(slot: number): void {
    for (const packer of this.#packers) packer.forget?.(slot);
  }

  pack(slots: SlotList, inputs: readonly Tensor[], firstRow: number): void {
    for (let at = 0; at < inputs.length; at++)
      this.#packers[at]!.pack(slots, inputs[at]!.data as NumberArray, firstRow);
  }

  act(list: SlotList, outputs: readonly Tensor[], firstRow: number): void {
    if (this.decisions) {
      const { logProbability, value } = this.decisions;
      const { slots, count } = list;
      if (list.consecutive) logProbability.fill(0, slots[0], slots[0]! + count);
      else for (let i = 0; i < count; i++) logProbability[slots[i]!] = 0;
      if (this.#valueOutput >= 0) {
        const values = outputs[this.#valueOutput]!.data as NumberArray;
        for (let i = 0; i < count; i++) value[slots[i]!] = values[firstRow + i]!;
      }
    }
    if (this.#refuseMask) this.#masks.narrowedBeside(list).forEach(this.#refuseMask);
    const mask = this.#masks.of(list);
    for (const chooser of this.#choosers) chooser.choose(list, outputs, firstRow, mask);
    for (const { packer, output } of this.#states) packer.keep(list, outputs[output]!.data as NumberArray, firstRow);
  }
}

function decisionsFor({ action, slots }: AgentColumns): Decisions {
  const sampled = action.map((column): Column => {
    const { field } = column;
    return isBox(field) ? { field, dtype: 'float32', data: new Float32Array(slots * field.size) } : column;
  });
  return { sampled, logProbability: new Float64Array(slots), value: new Float64Array(slots).fill(NaN) };
}
