import type { SlotList } from '../core/columns.js';
import type { GroupState } from '../envs/group-state.js';
import { fixedPlan } from './plan.js';
import { Rollout, type RolloutOptions } from './rollout.js';

/** Sees the group's arrays after each reset and each step, failed slots included, and may set `state.ended`. */
export type Observer = (phase: 'reset' | 'step', state: GroupState, slots: SlotList) => void;

/** The loop as the probe and `check` run it: in one group, watched, and with no second attempt. */
export function trialRollout(
  options: Omit<RolloutOptions, 'plan' | 'attempts'>,
  slots: number,
  observe: Observer,
): Rollout {
  return new Rollout({
    ...options,
    plan: fixedPlan(1, options.source.fixedSlots ?? slots, slots),
    attempts: 1,
    createOutput: ({ state, fresh, running }) => ({
      began: () => observe('reset', state, fresh),
      stepped: () => observe('step', state, running),
    }),
  });
}
