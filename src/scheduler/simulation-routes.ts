import { z } from 'zod';
import { API_VERSION, BusyError, NotFoundError } from '../api/contract.js';
import { jobId, jobStatusSchema } from '../api/schemas.js';
import { SIMULATION_PREFIX } from '../api/simulation-protocol.js';
import { hostAndPort, isWildcard } from '../core/address.js';
import { errorFromData, errorToData, InputError } from '../core/errors.js';
import { policyRefSchema } from '../core/job.js';
import { simulationSettingsSchema, toSimulationSettings } from '../core/simulation-job.js';
import { gone } from '../envs/callers/refusal.js';
import { parseAgents } from '../envs/callers/source.js';
import { newJobId } from './job-id.js';
import type { App, RouteContext } from './route-context.js';
import type { Scheduler } from './scheduler.js';
import { Simulation, type HeldEndpoint } from './simulation.js';

/** How long a request waits for a worker to take the job up. */
const WAIT_MS = 20_000;

/** @throws NotFoundError */
export function findSimulation(scheduler: Scheduler, id: string): Simulation {
  const found = scheduler.activeJobs.find((job) => job.id === id)?.stream;
  if (found instanceof Simulation && !found.dispatch.over) return found;
  throw new NotFoundError(`No simulation ${id} is running. "stepwell jobs" lists those that have ended.`);
}

/** A simulation cannot be resumed, so a scheduler that is stopping takes in its episodes while it still can. */
export async function endSimulations({ activeJobs }: Scheduler): Promise<void> {
  await Promise.all(
    activeJobs.flatMap(({ stream }) => (stream instanceof Simulation ? stream.dispatch.end('completed') : [])),
  );
}

export function simulationRoutes(app: App, { scheduler, data }: RouteContext): void {
  const params = z.object({ id: jobId });
  const policy = policyRefSchema
    .omit({ pair: true })
    .or(z.literal('random').transform((name) => ({ name, hash: name })));
  const opening = {
    summary: 'Start a job that simulators call',
    description: `A training stream joins it by naming its environment ${SIMULATION_PREFIX}ID.`,
    body: simulationSettingsSchema.extend({ id: jobId.optional(), policy }),
    response: { 200: jobStatusSchema },
  };
  app.post('/simulations', { schema: opening }, async ({ body: { id = newJobId(), policy, ...job } }) => {
    parseAgents(job.agents);
    const submission = { id, settings: toSimulationSettings(job), policies: [policy] };
    await data.assertUploaded(submission);
    if (scheduler.knows(id) || (await data.jobIds()).includes(id)) {
      throw new InputError(`There is a job ${id} already. Choose another id, or leave it out.`);
    }
    const simulation = new Simulation(submission.settings);
    const dispatch = (simulation.dispatch = await scheduler.start(submission, data.runDir(id), simulation));
    await simulation.ready(AbortSignal.timeout(WAIT_MS));
    if (dispatch.over) await dispatch.ended;
    if (dispatch.status.error) throw errorFromData(dispatch.status.error);
    return dispatch.status;
  });

  const address = {
    summary: 'Where a simulator is to play its episodes',
    description: 'With an episode, where that one is, or 410 if its worker was lost.',
    params,
    querystring: z.object({ episode: z.coerce.number().int().min(0).optional() }),
    response: { 200: z.object({ url: z.string() }), 410: z.unknown() },
  };
  app.get('/simulations/:id/address', { schema: address }, async ({ params: { id }, query, hostname }, reply) => {
    const simulation = findSimulation(scheduler, id);
    if (query.episode === undefined) await simulation.ready(AbortSignal.timeout(WAIT_MS));
    const endpoint = simulation.endpointFor(query.episode);
    if (endpoint) return { url: `${originOf(endpoint, hostname)}/v${API_VERSION}/simulations/${id}` };
    if (query.episode !== undefined) {
      return reply.code(410).send({ error: errorToData(gone(query.episode, 'was lost with its worker')) });
    }
    const { waitingFor = 'a worker' } = findSimulation(scheduler, id).dispatch.status;
    throw new BusyError(`Job ${id} is waiting for ${waitingFor}. Try again.`);
  });

  const closing = { summary: 'End a simulation, and write its episodes', params, response: { 200: jobStatusSchema } };
  app.post('/simulations/:id/close', { schema: closing }, async ({ params: { id } }) => {
    const { dispatch } = findSimulation(scheduler, id);
    await dispatch.end('completed');
    return dispatch.status;
  });
}

/** A worker that listens everywhere is reached where the scheduler reaches it or, on the same machine, where it is. */
function originOf({ address }: HeldEndpoint, schedulerHost: string): string {
  const { host, local, port } = address!;
  const reachable = isWildcard(host) ? (/^(127\.|::1$)/.test(local) ? schedulerHost : local) : host;
  return `http://${hostAndPort(reachable, port)}`;
}
