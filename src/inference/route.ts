/**
 * A client's form as the server keeps it, and the heading that tells a lane about it with each batch.
 *
 *   heading   0       8       16
 *             | route | batch | JSON: the policy's key, and the signature
 *             | f64   | f64   |
 *
 * A lane parses the JSON only for a route that it does not remember, so the two threads have nothing to keep in step.
 */
import { decodeJson, encodeJson, fieldsOf, Layout, type Frame } from './frames.js';
import type { Form, Signature } from './protocol.js';

const HEADING = { route: 0, batch: 8, end: 16 } as const;

export interface RouteData extends Signature {
  key: string;
}

let routes = 0;

export class Route {
  readonly hash: string;
  readonly device: string;
  readonly layout: Layout;
  /** Equal for routes whose requests can share a batch, given the same policy. */
  readonly signature: string;
  #heading: Frame | undefined;

  constructor({ hash, device, inputs, outputs }: Form) {
    this.hash = hash;
    this.device = device;
    const specs = inputs.map(({ name, dtype, shape }) => ({ name, dtype, shape }));
    this.layout = new Layout(specs);
    this.signature = JSON.stringify({ inputs: specs, outputs });
  }

  /** Good until the next call. `key` is the same at every call. */
  headingFor(key: string, batch: number): Frame {
    if (!this.#heading) {
      const json = encodeJson({ key, ...(JSON.parse(this.signature) as Signature) });
      this.#heading = new Uint8Array(HEADING.end + json.length);
      this.#heading.set(json, HEADING.end);
      fieldsOf(this.#heading).setFloat64(HEADING.route, ++routes, true);
    }
    fieldsOf(this.#heading).setFloat64(HEADING.batch, batch, true);
    return this.#heading;
  }
}

export function numbersIn(heading: Frame): { route: number; batch: number } {
  const fields = fieldsOf(heading);
  return { route: fields.getFloat64(HEADING.route, true), batch: fields.getFloat64(HEADING.batch, true) };
}

export function routeIn(heading: Frame): RouteData {
  return decodeJson(heading.subarray(HEADING.end)) as RouteData;
}
