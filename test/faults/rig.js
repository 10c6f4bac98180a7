/** A cluster to break: Redis and the roles, each started again when it ends, on loopback or on machines of their own. */
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { folder, ROOT } from '../support/cli.js';
import { freePort, TOKEN } from '../support/cluster.js';
import { Proxy } from './proxy.js';
import { Service, STEPWELL } from './service.js';

export const ENVS = join(ROOT, 'test/faults');
export const WORKERS = ['worker1', 'worker2'];
const SERVERS = ['redis', 'scheduler', 'inference'];
const READY = {
  redis: 'Ready to accept',
  scheduler: 'Scheduler listening',
  inference: 'Inference server listening',
  worker1: 'Worker started',
  worker2: 'Worker started',
};
const PROXY_HOST = '127.0.0.2';

export class Rig {
  services = {};
  /** By the server behind it. Without a network, all traffic goes through these. */
  proxies = {};
  data = folder();
  /** The environment's WALK_FOLDER. */
  walk = folder({ journal: '' });
  #redisData = folder();
  #wipe = false;

  static async start({ network } = {}) {
    const rig = Object.assign(new Rig(), { network });
    await rig.#start().catch(async (error) => {
      await rig.stop();
      throw error;
    });
    return rig;
  }

  ready(name) {
    return this.services[name].printed(READY[name]);
  }

  wipeRedis() {
    this.#wipe = true;
    return this.services.redis.kill();
  }

  /** Starts `stepwell submit`, on a machine of its own if there is a network. */
  submit(args) {
    this.network?.add('laptop');
    return this.#run('laptop', [...STEPWELL, 'submit', '--scheduler', this.url, ...args]);
  }

  get logs() {
    return Object.values(this.services)
      .map(({ name, log }) => `== ${name}\n${log.slice(-2500)}`)
      .join('\n');
  }

  async stop() {
    await Promise.all([...Object.values(this.services), ...Object.values(this.proxies)].map((part) => part.stop()));
  }

  async #start() {
    const at = {};
    for (const name of SERVERS) {
      const [host, port] = [this.network?.add(name) ?? '127.0.0.1', await freePort()];
      at[name] = { host, port, reachedAt: this.network ? host : PROXY_HOST };
      if (!this.network) this.proxies[name] = await Proxy.start({ host: PROXY_HOST, port }, { host, port });
    }
    this.url = `http://${at.scheduler.reachedAt}:${at.scheduler.port}`;
    const redis = ['--redis', `redis://${at.redis.reachedAt}:${at.redis.port}`];
    const scheduler = ['--scheduler', this.url];
    const listen = (name) => ['--host', at[name].host, '--port', `${at[name].port}`];
    const serve = (name, command, options) => {
      this.services[name] = this.#run(name, command, { ...options, restart: true });
      return this.ready(name);
    };

    const redisFlags = ['--bind', at.redis.host, '--port', `${at.redis.port}`, '--protected-mode', 'no'];
    await serve('redis', ['redis-server', ...redisFlags, '--appendonly', 'yes', '--dir', this.#redisData], {
      beforeStart: () => {
        if (this.#wipe) rmSync(this.#redisData, { recursive: true });
        mkdirSync(this.#redisData, { recursive: true });
        this.#wipe = false;
      },
    });
    await serve('scheduler', [...STEPWELL, 'scheduler', ...redis, ...listen('scheduler'), '--data', this.data]);
    const advertise = ['--advertise', at.inference.reachedAt];
    await Promise.all([
      serve('inference', [...STEPWELL, 'inference', ...scheduler, ...listen('inference'), ...advertise]),
      ...WORKERS.map((name) => {
        this.network?.add(name);
        const env = { WALK_FOLDER: this.walk, WALK_WORKER: name };
        return serve(name, [...STEPWELL, 'worker', ...scheduler, ...redis, '--threads', '1', '--envs', ENVS], { env });
      }),
    ]);
  }

  #run(name, command, { env, ...options } = {}) {
    return new Service(name, [...(this.network?.on(name) ?? []), ...command], {
      ...options,
      cwd: folder(),
      env: { STEPWELL_TOKEN: TOKEN, STEPWELL_HOME: folder(), ...env },
    });
  }
}
