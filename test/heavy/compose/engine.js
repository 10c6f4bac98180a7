/**
 * Runs what `docker-compose config` describes, without Docker. A container is a Bubblewrap sandbox in a network
 * namespace, with its image's user, and sees only its own volumes. Commands, variables, names, ports and paths are
 * used as they are written. The network's hub plays the machine that Docker runs on.
 */
import { execFile } from 'node:child_process';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual, promisify } from 'node:util';
import { processTree, Service } from '../../faults/service.js';
import { folder, ROOT, until } from '../../support/cli.js';
import { imageOf } from './images.js';

const SYSTEM = ['/usr', '/bin', '/sbin', '/lib', '/lib64', '/etc/alternatives', '/etc/ld.so.cache', '/etc/passwd'];

export async function run([program, ...args], options) {
  return (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26, ...options })).stdout;
}

export class Engine {
  containers = {};
  #volumes = new Map();
  #publisher;

  /** Containers of an engine on another `subnet` can reach nothing here but what is published there. */
  constructor(network, subnet = 0) {
    Object.assign(this, { network, subnet });
  }

  /** Starts the services that are new, changed or stopped, and waits until all are healthy. */
  async up({ services }) {
    const addresses = Object.fromEntries(
      Object.keys(services).map((name) => [name, this.network.add(this.#machine(name), this.subnet)]),
    );
    const hosts = Object.entries({ localhost: '127.0.0.1', ...addresses }).map(([name, ip]) => `${ip} ${name}\n`);
    this.hostsFile = join(folder({ hosts: hosts.join('') }), 'hosts');
    await this.#publish(services, addresses);

    const changed = ({ name, spec, service }) => !service.running || !isDeepStrictEqual(spec, services[name]);
    for (const container of Object.values(this.containers).reverse().filter(changed)) await this.stop(container.name);
    const started = {};
    const healthy = {};
    const start = (name) =>
      (started[name] ??= Promise.all(
        Object.entries(services[name].depends_on ?? {}).map(([other, { condition }]) =>
          condition === 'service_healthy' ? heal(other) : start(other),
        ),
      ).then(() => this.containers[name] ?? this.#create(name, services[name])));
    const heal = (name) => (healthy[name] ??= start(name).then(() => this.#untilHealthy(name)));
    await Promise.all(Object.keys(services).map(heal));
  }

  /** As `docker compose exec`. Resolves to the command's output. */
  exec(name, command) {
    const { asUser, pid } = this.containers[name];
    return run([
      'nsenter',
      '--target',
      `${pid()}`,
      '--mount',
      '--net',
      '--pid',
      '--uts',
      '--root',
      '--wd',
      ...asUser,
      ...command,
    ]);
  }

  /** As `docker compose stop`. Resolves to the exit code. */
  async stop(name) {
    const { service, pid } = this.containers[name];
    if (service.running) process.kill(pid(), 'SIGTERM');
    await until(() => !service.running, `${name} to stop`);
    delete this.containers[name];
    return service.exited;
  }

  async down() {
    const services = Object.values(this.containers).map(({ service }) => service);
    await Promise.all([...services, this.#publisher].map((service) => service?.stop()));
  }

  #machine(name) {
    return `${name}${this.subnet}`;
  }

  async #publish(services, addresses) {
    const routes = Object.entries(services).flatMap(([name, { ports = [] }]) =>
      ports.map(({ host_ip: host, published, target }) => [
        { host, port: Number(published) },
        { host: addresses[name], port: target },
      ]),
    );
    if (routes.length === 0) return;
    await this.#publisher?.stop();
    const command = [process.execPath, join(ROOT, 'test/heavy/compose/publish.js'), JSON.stringify(routes)];
    this.#publisher = new Service('publisher', [...this.network.on('hub'), ...command]);
    await this.#publisher.printed('published');
  }

  #create(name, spec) {
    const { uid, entrypoint, owned, workdir = '/', env, files = {}, links = {} } = imageOf(spec);
    // A new volume takes the owner of the folder that it is mounted on, or else belongs to root.
    const newFolder = (path) => {
      const dir = folder();
      if (owned.includes(path) || path === '/tmp') chownSync(dir, uid, uid);
      return dir;
    };
    const volume = (source, target) =>
      this.#volumes.get(source) ?? this.#volumes.set(source, newFolder(target)).get(source);
    const mounts = [
      ...SYSTEM.map((path) => ['--ro-bind-try', path, path]),
      ['--tmpfs', '/usr/local/bin'],
      ['--ro-bind', this.hostsFile, '/etc/hosts'],
      ...Object.entries(files).map(([path, source]) => ['--ro-bind', source, path]),
      ...Object.entries(links).map(([path, target]) => ['--symlink', target, path]),
      ...[...new Set(['/tmp', ...owned])].map((path) => ['--bind', newFolder(path), path]),
      ...spec.volumes.map(({ type, source, target, read_only }) => [
        read_only ? '--ro-bind' : '--bind',
        type === 'bind' ? source : volume(source, target),
        target,
      ]),
    ];
    // Bubblewrap would make the folders above a mount for root alone.
    const parents = (path) => (path.lastIndexOf('/') > 0 ? [...parents(join(path, '..')), join(path, '..')] : []);
    const folders = new Set(mounts.flatMap((mount) => parents(mount.at(-1))));
    const variables = Object.entries({ PATH: '/usr/local/bin:/usr/bin:/bin', ...env, ...spec.environment });
    const asUser = [
      ...['setpriv', '--reuid', `${uid}`, '--regid', `${uid}`, '--clear-groups'],
      ...['env', '-i', ...variables.map((pair) => pair.join('='))],
    ];
    const sandbox = [
      ...['bwrap', '--unshare-pid', '--unshare-uts', '--hostname', name, '--die-with-parent'],
      ...[...folders].flatMap((path) => ['--dir', path]),
      ...['--proc', '/proc', '--dev', '/dev', ...mounts.flat(), '--chdir', workdir],
    ];
    const command = [...this.network.on(this.#machine(name)), ...sandbox, ...asUser, ...entrypoint, ...spec.command];
    const service = new Service(name, command);
    // Below Bubblewrap is the sandbox's init, and below that the command.
    this.containers[name] = { name, spec, service, asUser, pid: () => processTree(service.child.pid)[2] };
  }

  async #untilHealthy(name) {
    const { service, spec } = this.containers[name];
    await until(async () => {
      if (!service.running) throw new Error(`${name} has ended:\n${service.log}`);
      return this.exec(name, spec.healthcheck.test.slice(1)).then(
        () => true,
        () => sleep(300),
      );
    }, `${name} to be healthy`);
  }
}
