/** The faults that a rig can be given. Each draws its details from `random`, and `inject` resolves when it is over. */
import { setTimeout as sleep } from 'node:timers/promises';
import { WORKERS } from './rig.js';

/** An outage lasts up to this long: past the 6 s after which a silent worker or server is given up. */
const LONGEST_OUTAGE_MS = 9000;
const ROLES = ['worker', 'inference', 'scheduler', 'redis'];

/** Uniform numbers from 0 up to 1, by Mulberry32. */
export function randomFrom(seed) {
  return () => {
    seed = (seed + 0x6d2b79f5) | 0;
    let bits = Math.imul(seed ^ (seed >>> 15), seed | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
}

export const pick = (random, values) => values[Math.floor(random() * values.length)];
const serviceOf = (random, role) => (role === 'worker' ? pick(random, WORKERS) : role);

function outage(random, what, begin, ms = Math.round(random() * LONGEST_OUTAGE_MS)) {
  return {
    title: `${what} for ${ms} ms`,
    inject: (rig) => Promise.resolve(begin(rig)).then((end) => sleep(ms).then(end)),
  };
}

export const kill = (role) => (random) => {
  const name = serviceOf(random, role);
  const inject = (rig) => rig.ready(name).then(() => rig.services[name].kill());
  return { title: `kill ${name}`, inject, killed: name };
};

export const wipeRedis = () => ({
  title: 'kill redis and wipe its data',
  inject: (rig) => rig.ready('redis').then(() => rig.wipeRedis()),
});

export const freeze = (role, ms) => (random) => {
  const name = serviceOf(random, role);
  return outage(random, `freeze ${name}`, (rig) => rig.ready(name).then(() => rig.services[name].freeze()), ms);
};

export const cut = (server) => (random) => {
  const where = { towards: pick(random, ['client', 'server']), skip: Math.floor(random() * 8), share: random() };
  return {
    title: `cut a message ${where.towards === 'server' ? 'to' : 'from'} ${server}`,
    inject: (rig) => rig.proxies[server].cut(where),
    needsTraffic: true,
  };
};

/** Between two roles, or between one and all the others. */
export const partition = (roles, ms) => (random) => {
  const names = roles.map((role) => serviceOf(random, role));
  const what = `partition ${names[0]} from ${names[1] ?? 'all'}`;
  return outage(random, what, (rig) => rig.network.partition(...names), ms);
};

export const PROCESS_FAULTS = [...ROLES.map((role) => kill(role)), ...ROLES.map((role) => freeze(role)), wipeRedis];
export const CUTS = ['scheduler', 'inference', 'redis'].map(cut);
export const PARTITIONS = [
  ...ROLES.map((role) => [role]),
  ...['scheduler', 'inference', 'redis'].map((server) => ['worker', server]),
  ['scheduler', 'inference'],
  ['scheduler', 'redis'],
].map((roles) => partition(roles));
