/**
 * What a client and an inference server say to each other. Answers carry the `id` of their question, in any order.
 *
 *   hello               →  welcome | refused
 *   load                →  loaded | error
 *   unload
 *   forward + tensors   →  outputs + tensors | failed | unloaded | error
 *                          alive, at every heartbeat
 */
import type { ErrorData } from '../core/errors.js';
import type { Batch, ServedPolicy } from '../core/inference.js';

/** The server speaks first, because it stops reading from a client that sends too much and so would miss a ping. */
export const HEARTBEAT_MS = 250;
export const MAX_REQUEST_BYTES = 2 ** 28;
export const MAX_REQUEST_ROWS = 2 ** 20;

export interface ForwardHeader {
  type: 'forward';
  id: number;
  hash: string;
  device: string;
  rows: number;
  outputs: readonly string[];
}

export type ClientHeader =
  | { type: 'hello'; version: number; token: string }
  | { type: 'load'; id: number; hash: string; device: string; like?: string | undefined }
  | { type: 'unload'; id: number; hash: string; device: string }
  | ForwardHeader;

export type AnswerHeader<D = unknown> =
  | { type: 'loaded'; id: number; policy: ServedPolicy<D> }
  | { type: 'error'; id: number; error: ErrorData }
  | { type: 'outputs'; id: number; batch: Batch }
  /** `rows` are those of the request that the model fails on. */
  | { type: 'failed'; id: number; message: string; rows: readonly number[] }
  /** The policy was released. The client loads it and asks again. */
  | { type: 'unloaded'; id: number };

export type ServerHeader<D = unknown> =
  { type: 'welcome' } | { type: 'refused'; message: string } | { type: 'alive' } | AnswerHeader<D>;

/** Where a server listens. As a string it is the path, or `host:port`. */
export type Address = { path: string } | { host: string; port: number };

export function formatAddress(address: Address): string {
  if ('path' in address) return address.path;
  return `${address.host.includes(':') ? `[${address.host}]` : address.host}:${address.port}`;
}

export function parseAddress(text: string): Address {
  const match = /^\[?([^/\\\]]+)\]?:(\d+)$/.exec(text);
  return match ? { host: match[1]!, port: Number(match[2]) } : { path: text };
}

/** A policy on a device, as a map's key. */
export function keyOf(hash: string, device: string): string {
  return `${hash} ${device}`;
}
