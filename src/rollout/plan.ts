/** How many environments a thread runs, and in how many groups. */
import { columnsOf } from '../core/columns.js';
import type { EnvSource, Isolation } from '../envs/contract.js';

/** The CPU time that a group's step costs whatever its size: its request, its turn on a lane, and waking each of them. */
export const REQUEST_MS = 0.5;
/**
 * A group whose step takes this long grows no further. A larger one would fall out of the cache, which in a host costs
 * less than the requests that it saves.
 */
const GROUP_STEP_MS = { inThread: 2, hosted: 10 };
/** Above this an environment gets a group of its own, so that it holds up no other. */
const SLOW_STEP_MS = 1;
const MAX_GROUP_SLOTS = 2048;
/** A built-in steps 2,048 slots in less time than their request costs, and has no instances to hold in memory. */
const MAX_PURE_GROUP_SLOTS = 12_288;
/** Its threads mostly wait, and with a third request each the lanes never do. */
const PURE_GROUPS = 3;
const MAX_GROUP_BYTES = 8 * 2 ** 20;
/** Two groups are enough to overlap stepping with inference. Only environments that wait gain from more. */
export const MIN_GROUPS = 2;
const MAX_GROUPS = { hosted: 16, inThread: 64 };

/** What the probe measured of one environment. */
export interface EnvCost {
  stepMs: number;
  /** The part of that time in which a core was busy. */
  cpuShare: number;
}

export interface GroupPlan {
  groups: number;
  slotsPerGroup: number;
  /** Environments at once over all groups: at first, and at most. */
  startSlots: number;
  maxSlots: number;
  /** Groups stop growing once their step takes this long. */
  groupStepMs: number;
  /** How many episodes the thread can expect, where that is known. */
  episodes?: number;
}

export interface PlanLimits {
  /** The user's choice for this thread. */
  slots?: number;
  envsPerHost?: number;
  /** This thread's even share of the job's episodes. With more at once, it would leave other threads idle. */
  episodes?: number;
  /** Whether nothing is kept for each step in progress, so that groups may be very large. */
  plain?: boolean;
}

export function planGroups(source: EnvSource, cost: EnvCost, isolation: Isolation, limits: PlanLimits): GroupPlan {
  if (isolation.ownProcess && !source.hosted) return fixedPlan(1, source.fixedSlots ?? 1, 1);
  const slow = cost.stepMs > SLOW_STEP_MS;
  const cap = (source.hosted && limits.envsPerHost) || Infinity;
  const most = source.fixedSlots ?? (slow || isolation.ownProcess ? 1 : Math.min(cap, slotsThatFit(source)));

  if (limits.slots !== undefined) {
    const slotsPerGroup = source.fixedSlots ?? Math.min(most, Math.ceil(limits.slots / groupsFor(limits.slots, cost)));
    return fixedPlan(Math.ceil(limits.slots / slotsPerGroup), slotsPerGroup, limits.slots);
  }
  const wanted = slow ? Math.round(MIN_GROUPS / cost.cpuShare) : MIN_GROUPS;
  const place = source.hosted ? 'hosted' : 'inThread';
  const groups = Math.max(MIN_GROUPS, Math.min(wanted, MAX_GROUPS[place]));
  const { episodes = Infinity, plain } = limits;
  const size = source.fixedSlots ?? Math.min(most, Math.ceil(episodes / MIN_GROUPS));
  if (source.pure && groupsFor(episodes, cost) === 1) return fixedPlan(1, episodes, episodes);
  const plan = {
    ...fixedPlan(groups, size, groups * size),
    groupStepMs: GROUP_STEP_MS[place],
    episodes: limits.episodes,
  };
  if (!source.pure) return { ...plan, startSlots: MIN_GROUPS * (source.fixedSlots ?? 1) };
  const largest = Math.min(MAX_PURE_GROUP_SLOTS, Math.ceil(episodes / PURE_GROUPS));
  return plain && largest > most
    ? { ...plan, groups: PURE_GROUPS, slotsPerGroup: largest, maxSlots: PURE_GROUPS * largest }
    : plan;
}

/** A second group's stepping overlaps the first one's pass, which is worth a request only if it takes a while. */
function groupsFor(slots: number, { stepMs }: EnvCost): number {
  return slots * stepMs > REQUEST_MS / 8 ? MIN_GROUPS : 1;
}

export function fixedPlan(groups: number, slotsPerGroup: number, slots: number): GroupPlan {
  return { groups, slotsPerGroup, startSlots: slots, maxSlots: slots, groupStepMs: GROUP_STEP_MS.inThread };
}

/** The fewest episodes that are worth a shard: enough to fill a group, or a good part of a thread's groups. */
export function smallestShard(plan: GroupPlan, { stepMs }: EnvCost): number {
  return Math.ceil(
    Math.max(Math.min(plan.slotsPerGroup, MAX_GROUP_SLOTS, GROUP_STEP_MS.inThread / stepMs), plan.groups / 4),
  );
}

function slotsThatFit({ agents }: EnvSource): number {
  const columns = agents.flatMap(({ observationSpace }) => columnsOf(observationSpace, 1));
  const bytes = columns.reduce((sum, { data }) => sum + data.byteLength, 0);
  return Math.max(1, Math.min(MAX_GROUP_SLOTS, Math.floor(MAX_GROUP_BYTES / bytes)));
}
