import { join, resolve } from 'node:path';
import { CLOSING } from '../core/cursor.js';
import { errorFromData, InputError } from '../core/errors.js';
import { expandHome } from '../core/home-path.js';
import { timeoutsOf, type Job } from '../core/job.js';
import { episodeSeed } from '../core/seeds.js';
import { problemOf, type CheckReport } from '../rollout/check.js';
import type { Work } from '../workers/messages.js';
import { Pool } from '../workers/pool.js';
import { Owner } from './owner.js';
import { prepareJob } from './prepare.js';
import { PrivateInference } from './private-inference.js';

/** Every step of every episode is kept in memory, to be compared. */
const MAX_EPISODES = 100;
const TICKET = 0;
const NO_TRACE = { traceId: '', spanId: '' };

export interface CheckOptions {
  /** The folder that the environment's path starts from. The current one by default. */
  envs?: string;
}

/**
 * Tests the job's environment, and its policy if that is not `random`, over the job's episodes. It runs in a pool of
 * one thread, as a job would, so that a hang or a crash is a finding like any other.
 *
 * @throws InputError when the environment cannot be started, or the policy does not fit it.
 */
export async function check(job: Job, { envs = '.' }: CheckOptions = {}): Promise<CheckReport> {
  const { settings, policies, bundles } = await prepareJob(job);
  if (policies.length > 1) throw new InputError('A check takes one policy. Run it once for each.');
  if (settings.episodes > MAX_EPISODES) {
    throw new InputError(`A check plays at most ${MAX_EPISODES} episodes. Use stepwell run to play more.`);
  }
  const owner = new Owner();
  try {
    return await new Promise<CheckReport>((finish, reject) => {
      const { device } = settings;
      const inference = owner.own(new PrivateInference());
      inference.broken.catch(reject);
      const { token, scratchDir, store } = inference;
      const config = {
        threads: 1,
        token,
        scratchDir,
        store,
        ownServer: true,
        envRoot: resolve(expandHome(envs)),
        confined: false,
        journal: join(scratchDir, 'cursor'),
      };
      const pool = new Pool(config, {
        message(_thread, message) {
          if (message.type === 'checked') finish(message.report);
          else if (message.type === 'wantsServer') inference.start(device);
          else if (message.type === 'refused') reject(errorFromData(message.error));
        },
        death(_thread, { position, cause, detail }) {
          // A thread that is dead or stuck would never answer the request to stop.
          owner.defer(() => pool.kill());
          if (!position || position.ticket !== TICKET || position.episode < 0) {
            const where = position?.ticket === CLOSING ? 'in close' : 'outside any episode';
            return reject(new InputError(`${settings.env} ${cause}, ${where}.\n${detail ?? ''}`.trim()));
          }
          const failure = { ...position, message: `The environment ${cause}.`, detail };
          const problem = problemOf(failure, position.episode, episodeSeed(settings.seed, position.episode));
          finish({ ok: false, agents: [], checks: [{ check: 'episodes', status: 'failed', ...problem }], notes: [] });
        },
      });
      owner.defer(() => pool.stop());
      const work: Work = {
        task: { id: 'check', jobId: 'check', rank: 0, kind: 'probe' },
        job: { key: 'check', settings, timeoutsMs: timeoutsOf(settings), policies, device, trace: NO_TRACE },
        ticket: TICKET,
        reruns: 0,
        strikes: [],
        check: true,
        servers: [inference.address],
      };
      inference.put(bundles).then(() => pool.send(0, { type: 'work', work }), reject);
    });
  } finally {
    await owner.close();
  }
}
