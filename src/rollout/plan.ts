/** How many environments a thread runs, and in how many groups. */
import { columnsOf } from '../core/columns.js';
import type { Placement } from '../core/inference.js';
import type { EnvSource, Isolation } from '../envs/contract.js';

/** The CPU time of a trip to the inference server and back, whatever its rows. */
export const TRIP_MS = 0.15;
/** The same for the loop's own work around a local pass, and for a trip to a host, with cold caches. */
const LOOP_MS = 0.04;
const HOST_TRIP_MS = 0.15;
/**
 * A group grows until its step takes this many times what a step costs whatever its size, and at least a millisecond.
 * A larger one would save little more, and would fall out of the cache.
 */
const STEP_OVER_OVERHEAD = 10;
const LEAST_GROUP_STEP_MS = 1;
/** A shard of this much stepping is worth its commit. */
const SHARD_STEP_MS = 2;
/** Above this an environment gets a group of its own, so that it holds up no other. */
const SLOW_STEP_MS = 1;
const MAX_GROUP_SLOTS = 4096;
const MAX_GROUP_BYTES = 8 * 2 ** 20;
/** Two groups are enough to overlap stepping with a shared pass. Only environments that wait gain from more. */
const OVERLAPPING_GROUPS = 2;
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
  /** Environments are spread over this many groups before any group grows. */
  leastGroups: number;
  /** Groups stop growing once their step takes this long. */
  groupStepMs: number;
  /** The CPU time that a group's step costs whatever its size. */
  overheadMs: number;
  /** How many episodes the thread can expect, where that is known. */
  episodes?: number;
}

export interface PlanLimits {
  /** The user's choice for this thread. */
  slots?: number;
  envsPerHost?: number;
  /** This thread's even share of the job's episodes. With more at once, it would leave other threads idle. */
  episodes?: number;
  placement: Placement;
  /** The part of a local pass's time that does not grow with its rows. */
  fixedPassMs?: number;
}

export function planGroups(source: EnvSource, cost: EnvCost, isolation: Isolation, limits: PlanLimits): GroupPlan {
  if (isolation.kept) return fixedPlan(1, source.fixedSlots ?? 1, source.fixedSlots ?? 1);
  if (isolation.ownProcess && !source.hosted) return fixedPlan(1, source.fixedSlots ?? 1, 1);
  const { slots, episodes = Infinity, placement, fixedPassMs = 0 } = limits;
  const slow = cost.stepMs > SLOW_STEP_MS;
  const cap = (source.hosted && limits.envsPerHost) || Infinity;
  const most = source.fixedSlots ?? (slow || isolation.ownProcess ? 1 : Math.min(cap, slotsThatFit(source)));
  // A second group's stepping overlaps the first one's shared pass, which is worth a trip only if it takes a while.
  const overlaps = placement === 'shared' ? (slots ?? episodes) * cost.stepMs > TRIP_MS / 4 : cost.cpuShare < 0.5;
  const leastGroups = overlaps ? OVERLAPPING_GROUPS : 1;

  if (slots !== undefined) {
    const slotsPerGroup = source.fixedSlots ?? Math.min(most, Math.ceil(slots / leastGroups));
    return fixedPlan(Math.ceil(slots / slotsPerGroup), slotsPerGroup, slots);
  }
  const place = source.hosted ? 'hosted' : 'inThread';
  const wanted = most === 1 ? Math.max(OVERLAPPING_GROUPS, slow ? Math.round(2 / cost.cpuShare) : 0) : leastGroups;
  const groups = Math.min(wanted, MAX_GROUPS[place]);
  const size = source.fixedSlots ?? Math.min(most, Math.ceil(episodes / leastGroups));
  const overheadMs = (placement === 'shared' ? TRIP_MS : LOOP_MS + fixedPassMs) + (source.hosted ? HOST_TRIP_MS : 0);
  return {
    ...fixedPlan(groups, size, groups * size),
    // A built-in has no instances, whose start and memory are what other environments grow slowly for.
    ...(!source.pure && { startSlots: Math.min(groups * size, OVERLAPPING_GROUPS * (source.fixedSlots ?? 1)) }),
    groupStepMs: Math.max(LEAST_GROUP_STEP_MS, STEP_OVER_OVERHEAD * overheadMs),
    overheadMs,
    episodes: limits.episodes,
  };
}

export function fixedPlan(groups: number, slotsPerGroup: number, slots: number): GroupPlan {
  return {
    groups,
    slotsPerGroup,
    startSlots: slots,
    maxSlots: slots,
    leastGroups: Math.min(groups, OVERLAPPING_GROUPS),
    groupStepMs: LEAST_GROUP_STEP_MS,
    overheadMs: TRIP_MS,
  };
}

/** The fewest episodes that are worth a shard: enough to fill a group, or a good part of a thread's groups. */
export function smallestShard(plan: GroupPlan, { stepMs }: EnvCost): number {
  return Math.ceil(Math.max(Math.min(plan.slotsPerGroup, SHARD_STEP_MS / stepMs), plan.groups / 4));
}

function slotsThatFit({ agents }: EnvSource): number {
  const columns = agents.flatMap(({ observationSpace }) => columnsOf(observationSpace, 1));
  const bytes = columns.reduce((sum, { data }) => sum + data.byteLength, 0);
  return Math.max(1, Math.min(MAX_GROUP_SLOTS, Math.floor(MAX_GROUP_BYTES / bytes)));
}
