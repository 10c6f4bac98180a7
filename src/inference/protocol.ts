/**
 * What a client and an inference server say to each other. Answers carry the `id` of their question, in any order.
 *
 *   hello               →  welcome | refused
 *   load                →  loaded | error
 *   unload
 *   form
 *   shelf               →  shelf, which says whether the server could open it
 *   request frame       →  reply frame | failed | unloaded | error
 *                          alive, at every heartbeat
 *
 * A form says once what all the requests that name it have in common. The frames are laid out in frames.ts.
 */
import type { ErrorData } from '../core/errors.js';
import type { ServedPolicy } from '../core/inference.js';
import type { TensorSpec } from '../core/tensors.js';

/** A client names it in its hello. It changes whenever an old peer could misread a new one. */
export const PROTOCOL_VERSION = 2;

/** The server speaks first, because it stops reading from a client that sends too much and so would miss a ping. */
export const HEARTBEAT_MS = 250;
export const MAX_REQUEST_BYTES = 2 ** 28;
export const MAX_REQUEST_ROWS = 2 ** 20;
/** A connection has this many places for forms. A new form replaces the one in its place. */
export const MAX_FORMS = 256;
export const MAX_FORM_BYTES = 2 ** 17;

/** What a request gives and asks for. Shapes leave the row axis out. */
export interface Signature {
  inputs: readonly TensorSpec[];
  outputs: readonly string[];
}

export interface Form extends Signature {
  hash: string;
  device: string;
}

export type ClientHeader =
  | { type: 'hello'; version: number; token: string }
  | { type: 'load'; id: number; hash: string; device: string; like?: string | undefined }
  | { type: 'unload'; id: number; hash: string; device: string }
  | { type: 'shelf'; id: number; name: string }
  | ({ type: 'form'; place: number } & Form);

export type AnswerHeader<D = unknown> =
  | { type: 'loaded'; id: number; policy: ServedPolicy<D> }
  | { type: 'shelf'; id: number; opened: boolean }
  | { type: 'error'; id: number; error: ErrorData }
  /** `rows` are those of the request that the model fails on. */
  | { type: 'failed'; id: number; message: string; rows: readonly number[]; setback?: boolean }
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
