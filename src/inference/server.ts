/**
 * The inference server. Its main thread owns the sockets and forms batches; lanes run them, and write the answers.
 *
 *   connections ─▶ catalog ─▶ a policy's queue ─▶ pool ─▶ lane ─▶ the client's outlet
 */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { lstatSync, rmSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Server } from 'node:net';
import { availableParallelism } from 'node:os';
import { errorToData, InputError, messageOf } from '../core/errors.js';
import { PASS_TIMEOUT_MS } from '../core/inference.js';
import type { Log } from '../core/log.js';
import { totalMemoryBytes } from '../core/memory.js';
import { TICK_MS } from '../core/ticks.js';
import { createMessage } from '../wire/message.js';
import { Catalog } from './catalog.js';
import { Connection, type Service } from './connection.js';
import { checkDeviceName, configureRuntime, kindOf, likelyDevices } from './devices.js';
import { DeviceError } from './errors.js';
import { Lanes } from './lane.js';
import { Outlets } from './outlet.js';
import { formatAddress, type Address } from './protocol.js';

/** A longer path would be cut short without an error. This is macOS's limit; Linux allows 4 more. */
const MAX_SOCKET_PATH_BYTES = 103;

export interface InferenceServerOptions {
  listen: Address;
  token: string;
  /** With `auto`, each job's own choice holds. Any other is the only device that this server uses. */
  device: string;
  /** The most lanes that run one policy on the CPU. One for each core by default. */
  lanes?: number;
  /** Where optimised copies of large models are kept. Without it, none are. */
  cacheDir?: string;
  /** Idle policies are released to stay within this. A quarter of the machine's or container's memory by default. */
  memoryBytes?: number;
  /** A policy is released after this long without a request. 5 minutes by default. */
  idleMs?: number;
  /**
   * A pass that lasts longer fails its requests, and the server then kills its own process, for its supervisor to
   * restart: nothing else stops a thread inside ONNX Runtime. 5 minutes by default, as TensorRT compiles in a pass.
   */
  passTimeoutMs?: number;
  /** Gives the folder of a policy's bundle, which must stay there while the policy is loaded. */
  locate: (hash: string) => Promise<string>;
  /** Called once a policy that was located is loaded on no device, so that its folder can go. */
  release?: (hash: string) => void;
  log: Log;
}

export interface InferenceServer {
  address: string;
  /** The one that was named, or with `auto` those that the machine shows signs of. */
  devices: string[];
  /** Clients send what was unanswered to another server. Safe to call twice. */
  close(): Promise<void>;
}

/** @throws InputError when the device is missing or the address cannot be used. */
export async function startInferenceServer(options: InferenceServerOptions): Promise<InferenceServer> {
  const { device, token, log, passTimeoutMs = PASS_TIMEOUT_MS } = options;
  checkDeviceName(device);
  configureRuntime();

  const outlets = new Outlets();
  const lanes = new Lanes(randomBytes(5).toString('hex'), outlets, (error) => {
    log.error({ reason: messageOf(error) }, 'A lane is beyond recovery, so the inference server ends');
    // No request is to blame for a lost card, so they go unanswered, and to another server.
    if (error instanceof DeviceError) hangUp();
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), TICK_MS);
  });
  const candidates = device === 'auto' ? likelyDevices() : [kindOf(device)];
  let batches = 0;
  const catalog = new Catalog({
    device,
    candidates,
    cpuLanes: options.lanes ?? availableParallelism(),
    memoryBytes: options.memoryBytes ?? totalMemoryBytes() / 4,
    idleMs: options.idleMs ?? 300_000,
    cacheDir: options.cacheDir,
    lanes,
    log,
    locate: options.locate,
    release: options.release,
    nextBatch: () => ++batches,
  });
  const service = serviceOf(catalog, outlets, token, log);
  const connections = new Set<Connection>();
  const socketOptions = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000, pauseOnConnect: true };
  const server = createServer(socketOptions, (socket) => {
    const connection: Connection = new Connection(socket, service, () => connections.delete(connection));
    connections.add(connection);
  });
  const ticker = setInterval(() => {
    for (const connection of connections) connection.tick();
    catalog.tick();
    lanes.tick(passTimeoutMs);
  }, TICK_MS);
  const hangUp = (): void => {
    clearInterval(ticker);
    server.close();
    for (const connection of connections) connection.close();
  };
  const close = async (): Promise<void> => {
    hangUp();
    await lanes.close();
  };

  try {
    if (device !== 'auto' && device !== 'cpu') {
      const lane = lanes.take();
      await lane.call('check', device);
      lanes.giveBack(lane);
    }
    const address = await listen(server, options.listen);
    server.on('error', (error) => log.error({ reason: error.message }, 'Could not accept an inference client'));
    return { address, devices: candidates, close };
  } catch (error) {
    await close();
    throw error;
  }
}

function serviceOf(catalog: Catalog, outlets: Outlets, token: string, log: Log): Service {
  return {
    token,
    log,
    outlets,
    heldBytes: 0,
    unload: (hash, device) => void catalog.unload(hash, device),
    load({ id, hash, device, like }, asker) {
      catalog.load(hash, device, like).then(
        (policy) => asker.answer(createMessage({ type: 'loaded', id, policy })),
        (error) => asker.answer(createMessage({ type: 'error', id, error: errorToData(error) })),
      );
    },
    forward(request) {
      const policy = catalog.find(request.route.hash, request.route.device);
      if (policy) policy.pool.push(policy, request);
      else request.asker.answer(createMessage({ type: 'unloaded', id: request.id }));
    },
  };
}

async function listen(server: Server, address: Address): Promise<string> {
  try {
    if ('path' in address) await clearSocketPath(address.path);
    // Every thread of a cluster connects at once when a server comes back.
    await once(server.listen({ ...address, backlog: 4096 }), 'listening');
  } catch (error) {
    throw new InputError(
      `The inference server cannot listen on ${formatAddress(address)} (${messageOf(error)}). Choose another address.`,
    );
  }
  return formatAddress('path' in address ? address : { ...address, port: (server.address() as AddressInfo).port });
}

/** A server that was killed leaves its socket's file behind. */
async function clearSocketPath(path: string): Promise<void> {
  if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) {
    throw new Error(`a socket's path may have at most ${MAX_SOCKET_PATH_BYTES} bytes`);
  }
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSocket()) return;
  const socket = connect(path);
  await once(socket, 'connect').then(
    () => socket.destroy(),
    () => rmSync(path),
  );
}
