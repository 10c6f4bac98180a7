/** A real Redis and real role processes, all on loopback. */
import { spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { folder, runJob, start, until } from './cli.js';

export const TOKEN = 'test-token';

/**
 * A port that stays free until its caller uses it, and between a server's restarts. The system hands out none so low,
 * and the tests' other processes pass it over, since this one holds the UDP port of that number until it ends.
 */
export async function freePort() {
  for (;;) {
    const port = randomInt(20_000, 32_768);
    const claim = createSocket('udp4').unref();
    try {
      await once(claim.bind(port, '127.0.0.1'), 'listening');
      const server = createServer().listen(port, '127.0.0.1');
      await once(server, 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      claim.close();
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

export async function startRedis(port) {
  const child = spawn('redis-server', ['--bind', '127.0.0.1', '--port', `${port}`, '--save', ''], { cwd: folder() });
  const exited = once(child, 'exit');
  let output = '';
  child.stdout.on('data', (text) => (output += text));
  await until(() => output.includes('Ready to accept'), 'Redis to start');
  return { child, url: `redis://127.0.0.1:${port}`, stop: () => (child.kill('SIGKILL'), exited) };
}

/** Resolves, once a role has logged `message`, to that entry. */
export function logged(role, message) {
  return until(() => {
    if (role.child.exitCode !== null) throw new Error(`The role has exited:\n${role.stderr}`);
    const line = role.stderr.split('\n').find((text) => text.includes(`"msg":"${message}"`));
    return line && JSON.parse(line);
  }, message);
}

export class Cluster {
  env = { STEPWELL_TOKEN: TOKEN };
  data = folder();
  workers = [];
  #roles = [];

  /** `envs` is the workers' folder of environments. */
  static async start({ workers = 2, envs = folder() } = {}) {
    const cluster = Object.assign(new Cluster(), { envs, port: await freePort(), redisPort: await freePort() });
    cluster.url = `http://127.0.0.1:${cluster.port}`;
    try {
      await cluster.startRedis();
      await cluster.startScheduler();
      await Promise.all([cluster.startInference(), ...Array.from({ length: workers }, () => cluster.startWorker())]);
    } catch (error) {
      await cluster.stop();
      throw error;
    }
    return cluster;
  }

  async startRedis() {
    this.redis = await startRedis(this.redisPort);
  }

  async startScheduler() {
    const args = ['scheduler', '--redis', this.redis.url, '--port', `${this.port}`, '--data', this.data];
    this.scheduler = await this.#start(args, 'Scheduler listening');
  }

  async startInference(...flags) {
    this.inference = await this.#start(['inference', '--scheduler', this.url, ...flags], 'Inference server listening');
  }

  async startWorker(envs = this.envs, ...flags) {
    const args = ['worker', '--scheduler', this.url, '--redis', this.redis.url, '--threads', '1', '--envs', envs];
    const worker = await this.#start([...args, ...flags], 'Worker started');
    const { worker: id } = await logged(worker, 'Worker started');
    await until(async () => (await this.get('cluster')).workers.some((known) => known.id === id), 'a worker to join');
    this.workers.push(worker);
    return worker;
  }

  async get(path) {
    return (await fetch(`${this.url}/v1/${path}`, { headers: { authorization: `Bearer ${TOKEN}` } })).json();
  }

  submit(args, options) {
    return runJob(args, { verb: ['submit', '--scheduler', this.url], env: this.env, ...options });
  }

  async stop() {
    for (const { child } of this.#roles) child.kill('SIGKILL');
    await Promise.all([...this.#roles.map(({ done }) => done), this.redis?.stop()]);
  }

  async #start(args, readyMessage) {
    const role = start(args, { env: this.env });
    this.#roles.push(role);
    await logged(role, readyMessage);
    return role;
  }
}
