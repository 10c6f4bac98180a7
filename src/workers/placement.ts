/** Where a job's forward passes cost least: on the threads that step, or on the shared server. */
import type { Placement } from '../core/inference.js';
import { TRIP_MS, type EnvCost, type GroupPlan } from '../rollout/plan.js';

/** Every thread holds its own copy of what it plays. Past this, one copy on a server is the better use of memory. */
export const MAX_LOCAL_BYTES = 2 ** 25;
/** A server is one more process to start and to wait for, so it has to be clearly better. */
const WORTH_A_SERVER = 0.8;

/** As measured in warm-up. */
export interface PassCost {
  oneRowMs: number;
  rowMs: number;
}

export interface Workload {
  pass: PassCost;
  env: EnvCost & { hosted: boolean; agents: number };
  /** Of each thread, if passes went to the server. */
  plan: GroupPlan;
  threads: number;
  cores: number;
}

/**
 * Compares the time for one step of a group, when the server runs on the same cores as the threads. It adds a trip to
 * each request. It wins when requests are too thin to be a batch alone, or when it has cores that no thread uses.
 */
export function cheaperPlacement({ pass, env, plan, threads, cores }: Workload): Placement {
  const slots = Math.min(plan.slotsPerGroup, Math.ceil(plan.groupStepMs / env.stepMs));
  const envMs = slots * env.stepMs * env.cpuShare;
  const inThreadMs = env.hosted ? 0 : envMs;
  const groups = plan.groups * threads;
  const passMs = (requests: number): number =>
    (pass.oneRowMs - pass.rowMs) / requests + slots * env.agents * pass.rowMs;
  // Requests share a pass only while they wait for a core, and about half of them are being stepped.
  const sharedPassMs = passMs(Math.max(1, groups / cores / 2));
  const localMs = Math.max((inThreadMs + passMs(1)) / threads, (envMs + passMs(1)) / cores);
  const sharedMs = Math.max(
    (inThreadMs + TRIP_MS / 2) / threads,
    (envMs + sharedPassMs + TRIP_MS) / cores,
    (slots * env.stepMs + passMs(1) + TRIP_MS) / groups,
  );
  return sharedMs < WORTH_A_SERVER * localMs ? 'shared' : 'local';
}
