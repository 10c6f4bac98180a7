/** How many environments a thread runs, and in how many groups. */
import { columnsOf } from '../core/columns.js';
import type { EnvSource, Isolation } from '../envs/contract.js';

/** A group whose step takes this long has spread the cost of a request thinly enough, and grows no further. */
export const GROUP_STEP_MS = 2;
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
}

export interface PlanLimits {
  /** The user's choice for this thread. */
  slots?: number;
  envsPerHost?: number;
  /** The job's episodes, given when nothing is kept for each step in progress, so that groups may be very large. */
  plainEpisodes?: number;
}

export function planGroups(source: EnvSource, cost: EnvCost, isolation: Isolation, limits: PlanLimits): GroupPlan {
  if (isolation.ownProcess && !source.hosted) return fixedPlan(1, source.fixedSlots ?? 1, 1);
  const slow = cost.stepMs > SLOW_STEP_MS;
  const cap = (source.hosted && limits.envsPerHost) || Infinity;
  const most = source.fixedSlots ?? (slow || isolation.ownProcess ? 1 : Math.min(cap, slotsThatFit(source)));

  if (limits.slots !== undefined) {
    const slotsPerGroup = source.fixedSlots ?? Math.min(most, Math.ceil(limits.slots / MIN_GROUPS));
    return fixedPlan(Math.ceil(limits.slots / slotsPerGroup), slotsPerGroup, limits.slots);
  }
  const wanted = slow ? Math.round(MIN_GROUPS / cost.cpuShare) : MIN_GROUPS;
  const groups = Math.max(MIN_GROUPS, Math.min(wanted, source.hosted ? MAX_GROUPS.hosted : MAX_GROUPS.inThread));
  const plan = fixedPlan(groups, most, groups * most);
  if (!source.pure) return { ...plan, startSlots: MIN_GROUPS * (source.fixedSlots ?? 1) };
  const largest = Math.min(MAX_PURE_GROUP_SLOTS, Math.ceil((limits.plainEpisodes ?? 0) / PURE_GROUPS));
  return largest <= most
    ? plan
    : { ...fixedPlan(PURE_GROUPS, largest, PURE_GROUPS * largest), startSlots: plan.startSlots };
}

export function fixedPlan(groups: number, slotsPerGroup: number, slots: number): GroupPlan {
  return { groups, slotsPerGroup, startSlots: slots, maxSlots: slots };
}

/** The fewest episodes that are worth a shard: enough to fill a group, or a good part of a thread's groups. */
export function smallestShard(plan: GroupPlan, { stepMs }: EnvCost): number {
  return Math.ceil(Math.max(Math.min(plan.slotsPerGroup, MAX_GROUP_SLOTS, GROUP_STEP_MS / stepMs), plan.groups / 4));
}

function slotsThatFit({ agents }: EnvSource): number {
  const columns = agents.flatMap(({ observationSpace }) => columnsOf(observationSpace, 1));
  const bytes = columns.reduce((sum, { data }) => sum + data.byteLength, 0);
  return Math.max(1, Math.min(MAX_GROUP_SLOTS, Math.floor(MAX_GROUP_BYTES / bytes)));
}
