import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';

export function assertRoot(purpose) {
  assert.equal(process.getuid(), 0, `This test needs root, to ${purpose}.`);
}

/**
 * Machines on one computer. Each is a network namespace, joined to a bridge in one more namespace, the `hub`. None has
 * a link to the real network.
 */
export class Network {
  #prefix = `stepwell-${randomBytes(3).toString('hex')}`;
  #addresses = new Map();
  #bridges = new Set();

  constructor() {
    assertRoot('make network namespaces');
    this.#create('hub');
    process.on('exit', () => this.close());
  }

  hubAddress(subnet) {
    return `10.77.${subnet}.1`;
  }

  /** Adds a machine unless it exists, and gives its address. Those on subnet 0 can reach all the hub's addresses. */
  add(name, subnet = 0) {
    if (this.#addresses.has(name)) return this.#addresses.get(name);
    const address = `10.77.${subnet}.${this.#addresses.size + 1}`;
    this.#create(name, address);
    if (!this.#bridges.has(subnet)) {
      this.#bridges.add(subnet);
      this.#ip('hub', `link add br${subnet} up type bridge`, `addr add ${this.hubAddress(subnet)}/24 dev br${subnet}`);
    }
    this.#ip('hub', `link add ${name} master br${subnet} up type veth peer name eth0 netns ${this.#prefix}-${name}`);
    this.#ip(name, `addr add ${address}/24 dev eth0`, 'link set eth0 up');
    if (subnet === 0) this.#ip(name, `route add 10.77.0.0/16 via ${this.hubAddress(0)}`);
    return address;
  }

  /** The words that run a command on a machine. */
  on(name) {
    return ['ip', 'netns', 'exec', `${this.#prefix}-${name}`];
  }

  /** Silently drops all between two machines, or all of one machine's traffic. Returns the function that heals it. */
  partition(...names) {
    const set = (state) => this.#ip('hub', ...names.map((name) => `link set ${name} ${state}`));
    set(names.length === 1 ? 'nomaster' : 'type bridge_slave isolated on');
    return () => set(names.length === 1 ? 'master br0' : 'type bridge_slave isolated off');
  }

  close() {
    for (const name of this.#addresses.keys()) execFileSync('ip', ['netns', 'delete', `${this.#prefix}-${name}`]);
    this.#addresses.clear();
  }

  #create(name, address) {
    execFileSync('ip', ['netns', 'add', `${this.#prefix}-${name}`]);
    this.#addresses.set(name, address);
    this.#ip(name, 'link set lo up');
  }

  #ip(name, ...commands) {
    execFileSync('ip', ['-netns', `${this.#prefix}-${name}`, '-batch', '-'], { input: commands.join('\n') });
  }
}
